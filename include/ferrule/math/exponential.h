// Exponentials, and what is built on them: the hyperbolic functions and the error function.

#pragma once

#include "ferrule/math/polynomials.h"

namespace ferrule::detail::math {

template <class V>
inline constexpr Lane<V> kLn2 = 0x1.62e42fefa39efp-1;
template <class V>
inline constexpr Lane<V> kLog2E = 1.4426950408889634;
/// Two parts of log(2). The first is short enough for its product with an exponent to be exact.
template <class V>
inline constexpr Lane<V> kLn2High = pick<V>(0x1.62e4p-1, 0x1.62e42fefa4p-1);
template <class V>
inline constexpr Lane<V> kLn2Low = pick<V>(0x1.7f7d1cp-20, -0x1.8432a1b0e2634p-43);
/// Past this, `exp(x)` is infinite and `exp(-x)` is zero.
template <class V>
inline constexpr Lane<V> kExpLimit = pick<V>(105, 746);

/// As `kRounder`, but it leaves the sum of two biased exponents in the lowest bits.
template <class V>
inline constexpr Lane<V> kExpRounder = kRounder<V> + 2 * kBias<V>;

/// The value `2^n (1 + fraction)`. `n` may be too large for an exponent.
template <class V>
struct Exponential {
  V rounded;  // `n + kExpRounder`.
  V fraction;

  /// `2^(n + offset)`, which must be normal.
  FERRULE_FORCE_INLINE V power(int offset) const {
    return from_bits<V>((to_bits(rounded) + (offset - kBias<V>)) << kFractionBits<V>);
  }

  /// Scales in two steps, so that the last one overflows or underflows as the result should.
  /// `whole` stands in for the 1.
  FERRULE_FORCE_INLINE V value(V whole = splat<V>(1)) const {
    const V first = from_bits<V>(to_bits(rounded) >> 1 << kFractionBits<V>);
    const V last = from_bits<V>((to_bits(rounded) << kFractionBits<V>)-to_bits(first));
    return fma(first, fraction, first * whole) * last;
  }

  /// `(value - 1) 2^offset`.
  FERRULE_FORCE_INLINE V minus_one(int offset) const {
    const V unit = power(offset);
    return fma(unit, fraction, unit - Lane<V>(1) / Lane<V>(1 << -offset));
  }
};

template <class V>
FERRULE_FORCE_INLINE V small_expm1(V x) {
  return fma(x * x, polynomial<kExp>(x), x);
}

/// `exp(x + tail)`, for `|x|` up to `kExpLimit`.
template <class V, class... Tail>
FERRULE_FORCE_INLINE Exponential<V> exponential(V x, Tail... tail) {
  const V rounded = fma(x, kLog2E<V>, kExpRounder<V>);
  const V n = rounded - kExpRounder<V>;
  const V rest = fma(n, -kLn2Low<V>, (fma(n, -kLn2High<V>, x) + ... + tail));
  return {rounded, small_expm1(rest)};
}

/// As `exponential(x, tail).value()`, but with so little error before its last rounding that a
/// result which the type can hold comes out exactly: `pow(10, n)` may be cast to an integer.
template <class V>
FERRULE_FORCE_INLINE V fine_exp(V x, V tail) {
  const V rounded = fma(x, kLog2E<V>, kExpRounder<V>);
  const V n = rounded - kExpRounder<V>;
  const V high = fma(n, -kLn2High<V>, x), low = fma(n, -kLn2Low<V>, tail);
  const V rest = high + low, whole = 1 + rest;
  const V lost = fma((high - rest) + low, whole, (1 - whole) + rest);
  return Exponential<V>{rounded, fma(rest * rest, polynomial<kExp>(rest), lost)}.value(whole);
}

template <class V>
FERRULE_FORCE_INLINE V exp(V x) {
  return exponential(at_least(at_most(x, pick<V>(105, 746)), pick<V>(-105, -746))).value();
}

template <class V>
FERRULE_FORCE_INLINE V exp2(V x) {
  x = at_least(at_most(x, pick<V>(151, 1076)), -pick<V>(151, 1076));
  const V rounded = x + kExpRounder<V>;
  return Exponential<V>{rounded, small_expm1((x - (rounded - kExpRounder<V>)) * kLn2<V>)}.value();
}

/// `x` itself where it is so small that `y`, a function of slope one, has lost its bits or sign.
template <class V>
FERRULE_FORCE_INLINE V keep_tiny(V x, V y) {
  return select(fabs(x) < Lane<V>(0x1p-60), x, y);
}

template <class V>
FERRULE_FORCE_INLINE V expm1(V x) {
  const V halved = exponential(at_least(at_most(x, pick<V>(89, 710)), -40)).minus_one(-1);
  return keep_tiny(x, halved + halved);
}

template <class V>
FERRULE_FORCE_INLINE V sinh(V x) {
  constexpr Lane<V> kQuarter = 0.25;
  const V quarter = exponential(at_most(fabs(x), pick<V>(89.5, 710.5))).minus_one(-2);
  const V halved = fma(quarter / (quarter + kQuarter), kQuarter, quarter);
  return keep_tiny(x, copysign(halved + halved, x));
}

template <class V>
FERRULE_FORCE_INLINE V cosh(V x) {
  const Exponential<V> e = exponential(at_most(fabs(x), pick<V>(89.5, 710.5)));
  const V quarter = fma(e.power(-2), e.fraction, e.power(-2));
  return fma(quarter, 2, Lane<V>(0.125) / quarter);
}

template <class V>
FERRULE_FORCE_INLINE V tanh(V x) {
  const V a = at_most(fabs(x), pick<V>(20, 20));
  const V grown = exponential(a + a).minus_one(0);
  return copysign(grown / (grown + 2), x);
}

template <class V>
FERRULE_FORCE_INLINE V erf(V x) {
  const V a = at_most(fabs(x), pick<V>(4, 6));
  return copysign(exponential(-fma(a, polynomial<kErf>(a), a)).minus_one(0), x);
}

template <class V>
FERRULE_FORCE_INLINE V erfc(V x) {
  const V a = at_most(fabs(x), pick<V>(10.24, 27.31));
  const V square = a * a, shifted = a + 2, inverse = 1 / shifted;
  // One step of refinement makes up for the roundings of `shifted` and `inverse`.
  const V ratio = a * inverse;
  const V t = fma(fma(-ratio, a, fma(ratio, -2, a)), inverse, ratio - Lane<V>(0.5));
  const V scaled = polynomial<kErfc>(t);
  const V quotient = scaled * inverse;
  const V factor = fma(fma(-quotient, a, fma(quotient, -2, scaled)), inverse, quotient);
  const V tail = exponential(-square, fma(-a, a, square)).value() * factor;
  return select(x < 0, 2 - tail, tail);
}

}  // namespace ferrule::detail::math
