// Logarithms, and what is built on them: the inverse hyperbolic functions, powers and cube roots.

#pragma once

#include "ferrule/math/exponential.h"

namespace ferrule::detail::math {

/// The value `2^exponent mantissa`, with a mantissa between sqrt(1/2) and sqrt(2).
template <class V>
struct Split {
  V exponent, mantissa;
  Bits<V> biased;  // The exponent as a float stores it.
};

template <class V>
FERRULE_FORCE_INLINE Split<V> split_normal(V x) {
  constexpr auto kLowest = bit_cast<Bits<Lane<V>>>(Lane<V>(0.70710678118654752));
  constexpr auto kUnit = Bits<Lane<V>>{1} << kFractionBits<V>;
  const Bits<V> shifted = to_bits(x) + (kBias<V> * kUnit - kLowest);
  const Bits<V> biased = shifted >> kFractionBits<V>;
  // AVX2 has no conversion from 64-bit integers.
  const V exponent = from_bits<V>(biased | to_bits(kRounder<V>)) - (kRounder<V> + kBias<V>);
  return {exponent, from_bits<V>((shifted & (kUnit - 1)) + kLowest), biased};
}

/// Splits any `x`. The mantissa is always finite, and the exponent is the logarithm where that is
/// infinite or NaN. It so reaches the result with no further test.
template <class V>
FERRULE_FORCE_INLINE Split<V> split(V x) {
  if (!mend(!((x >= kSmallestNormal<V>)&(x < kInfinity<V>)))) return split_normal(x);
  const auto small = x < kSmallestNormal<V>;
  Split<V> parts = split_normal(select(small, x * Lane<V>(0x1p54), x));
  const V finite = parts.exponent - select(small, splat<V>(54), V{});
  const V low = select(x == 0, splat<V>(-kInfinity<V>), splat<V>(kNan<V>));
  parts.exponent = select(x <= 0, low, select(x < kInfinity<V>, finite, x));
  return parts;
}

/// `log(1 + f)`, where `1 + f` is a mantissa.
template <class V>
FERRULE_FORCE_INLINE V small_log1p(V f) {
  if constexpr (kIsSingle<V>) {
    return fma(f * f, polynomial<kLog>(f), f);
  } else {
    // This is 2 atanh(s), and 2 s = f - s f.
    const V s = f / (f + 2), z = s * s;
    return fma(s, fma(z + z, polynomial<kAtanh>(z), -f), f);
  }
}

template <class V>
FERRULE_FORCE_INLINE V log(V x) {
  const Split<V> parts = split(x);
  return fma(parts.exponent, kLn2<V>, small_log1p(parts.mantissa - 1));
}

template <class V>
FERRULE_FORCE_INLINE V log2(V x) {
  const Split<V> parts = split(x);
  return fma(small_log1p(parts.mantissa - 1), kLog2E<V>, parts.exponent);
}

template <class V>
FERRULE_FORCE_INLINE V log10(V x) {
  const Split<V> parts = split(x);
  // Two parts of log10(2), both positive, so that powers of ten give whole numbers.
  const V low = fma(small_log1p(parts.mantissa - 1), 0.4342944819032518,
                    parts.exponent * pick<V>(0x1.3509f8p-18, 0x1.9fef311f12b36p-42));
  return fma(parts.exponent, pick<V>(0x1.344p-2, 0x1.34413509f6p-2), low);
}

/// `log(1 + x) + twos log(2)`, for finite `x > -1`.
template <class V, class... Twos>
FERRULE_FORCE_INLINE V finite_log1p(V x, Twos... twos) {
  const V sum = x + 1;
  const Split<V> parts = split_normal(sum);
  const V twice_inverse = from_bits<V>((2 * kBias<V> + 1 - parts.biased) << kFractionBits<V>);
  const V f = fma((x - (sum - 1)) * Lane<V>(0.5), twice_inverse, parts.mantissa - 1);
  return fma((parts.exponent + ... + twos), kLn2<V>, small_log1p(f));
}

/// `y` where `x` is between `pole` and infinity, and else what a logarithm of `x - pole` gives.
template <class V>
FERRULE_FORCE_INLINE V within_domain(V x, Lane<V> pole, V y) {
  if (!mend(!((x > pole) & (x < kInfinity<V>)))) return y;
  const V low = select(x == pole, splat<V>(-kInfinity<V>), splat<V>(kNan<V>));
  return select(x <= pole, low, select(x < kInfinity<V>, y, x));
}

template <class V>
FERRULE_FORCE_INLINE V log1p(V x) {
  return within_domain(x, -1, keep_tiny(x, finite_log1p(x)));
}

/// `log(1 + near)`, or `log(2 x)` where `x` is so large that `near` may have overflowed.
template <class V>
FERRULE_FORCE_INLINE V area(V x, V near) {
  const auto large = x > Lane<V>(0x1p30);
  const V y = finite_log1p(select(large, x - 1, near), select(large, splat<V>(1), V{}));
  return select(x < kInfinity<V>, y, x);
}

template <class V>
FERRULE_FORCE_INLINE V asinh(V x) {
  const V a = fabs(x);
  return keep_tiny(x, copysign(area(a, fma(a, a / (1 + sqrt(fma(a, a, 1))), a)), x));
}

template <class V>
FERRULE_FORCE_INLINE V acosh(V x) {
  const V t = x - 1;
  return select(x < 1, splat<V>(kNan<V>), area(x, t + sqrt(fma(t, t, t + t))));
}

template <class V>
FERRULE_FORCE_INLINE V atanh(V x) {
  const V a = fabs(x);
  const V inside = finite_log1p(fma(a + a, a / (1 - a), a + a)) * Lane<V>(0.5);
  const V outside = select(a == 1, splat<V>(kInfinity<V>), splat<V>(kNan<V>));
  return keep_tiny(x, copysign(select(a < 1, inside, outside), x));
}

/// `|x|^y`. The logarithm is carried in two parts, since the result's relative error is the
/// absolute error of `y log|x|`.
template <class V>
FERRULE_FORCE_INLINE V magnitude_pow(V x, V y) {
  constexpr Lane<V> kThird = 1.0 / 3, kThirdLow = pick<V>(-0x1.555556p-27, 0x1.5555555555555p-56);
  const Split<V> parts = split(fabs(x));
  const V f = parts.mantissa - 1, inverse = 1 / (parts.mantissa + 1);
  const V s = f * inverse, s_low = fma(-s, f, fma(s, -2, f)) * inverse;
  const V z = s * s, cube = z * s, cube_low = fma(fma(s, s, -z), s, fma(z, s, -cube));
  // Half of the mantissa's logarithm is atanh(s) = s + s^3 / 3 + ...
  const V head = fma(cube, kThird, s);
  V low = fma(cube_low, kThird, fma(cube, kThird, s - head));
  low = fma(cube, fma(z, polynomial<kFineAtanh>(z), kThirdLow), fma(s_low, fma(z, z, z) + 1, low));
  const V whole = fma(parts.exponent, kLn2High<V> / 2, head);
  low += fma(parts.exponent, kLn2Low<V> / 2, fma(parts.exponent, kLn2High<V> / 2, -whole) + head);
  const V high = whole + low;
  low += whole - high;

  const V twice = y + y;
  V product = twice * high;
  V tail = fma(twice, low, fma(twice, high, -product));
  const auto ordinary = fabs(product) < kExpLimit<V>;
  if (mend(!ordinary)) {
    const V bounded = at_least(at_most(twice * whole * 2, kExpLimit<V>), -kExpLimit<V>);
    product = select(ordinary, product, select((y == 0) | (whole == 0), V{}, bounded));
    tail = select(ordinary, tail, V{});
  }
  return fine_exp(product, tail);
}

namespace general {
template <class V>
FERRULE_FORCE_INLINE V pow(V x, V y) {
  const V magnitude = magnitude_pow(x, y);
  if (!mend(x <= 0)) return magnitude;
  const auto whole = rint(y) == y;
  const V halved = y * Lane<V>(0.5);
  const V of_whole = select(rint(halved) == halved, magnitude, copysign(magnitude, x));
  const V of_fraction = select((x < 0) & (x > -kInfinity<V>), splat<V>(kNan<V>), magnitude);
  return select(whole, of_whole, of_fraction);
}
}  // namespace general

template <class V>
FERRULE_FORCE_INLINE V cbrt(V x) {
  const V a = fabs(x);
  const Split<V> parts = split(a);
  const V rounded = fma(parts.exponent, 1.0 / 3, kExpRounder<V>);
  const V rest = fma(rounded - kExpRounder<V>, -3, parts.exponent);
  // Parabolas through 2^rest and 2^(rest / 3) at -1, 0 and 1.
  const V target = parts.mantissa * fma(fma(rest, 0.25, 0.75), rest, 1);
  V root = polynomial<kCbrt>(parts.mantissa) * fma(fma(rest, 0.026810788, 0.233110262), rest, 1);
  for (int step = 0; step < (kIsSingle<V> ? 1 : 2); ++step) {
    root = fma(target / (root * root) - root, 1.0 / 3, root);
  }
  const V scaled = root * Exponential<V>{rounded, V{}}.power(0);
  return copysign(select((a > 0) & (a < kInfinity<V>), scaled, a), x);
}

}  // namespace ferrule::detail::math
