// Rounding, remainders and lengths, where the C library's would not vectorise.

#pragma once

#include "ferrule/math/lanes.h"

namespace ferrule::detail::math {

template <class V>
FERRULE_FORCE_INLINE V round(V x) {
  // With one half itself, the value just below it would round up.
  return trunc(x + copysign(splat<V>(pick<V>(0x1.fffffep-2, 0x1.fffffffffffffp-2)), x));
}

template <class V>
FERRULE_FORCE_INLINE V fmin(V x, V y) {
  return select(x != x, y, at_most(x, y));
}

template <class V>
FERRULE_FORCE_INLINE V fmax(V x, V y) {
  return select(x != x, y, at_least(x, y));
}

template <class V>
FERRULE_FORCE_INLINE V fdim(V x, V y) {
  return select(x <= y, V{}, x - y);
}

template <class V>
FERRULE_FORCE_INLINE V hypot(V x, V y) {
  x = fabs(x);
  y = fabs(y);
  constexpr Lane<V> kEdge = pick<V>(0x1p50, 0x1p450), kScale = pick<V>(0x1p90, 0x1p600);
  const V sum = x + y;
  if (!mend(!((sum < kEdge) & (sum > 1 / kEdge)))) return sqrt(fma(x, x, y * y));
  const V scale = select(sum > kEdge, splat<V>(1 / kScale),
                         select(sum < 1 / kEdge, splat<V>(kScale), splat<V>(1)));
  const V inverse = from_bits<V>((2 * kBias<V> << kFractionBits<V>)-to_bits(scale));
  const V a = x * scale, b = y * scale;
  const V length = sqrt(fma(a, a, b * b)) * inverse;
  return select((x == kInfinity<V>) | (y == kInfinity<V>), splat<V>(kInfinity<V>), length);
}

template <class V>
__attribute__((noinline, cold, const)) V long_fmod(V x, V y) {
  return each_lane([](Lane<V> a, Lane<V> b) { return libm::fmod(a, b); }, x, y);
}

/// Exact. A quotient too large to hold exactly takes a real branch, so a scalar loop stays scalar.
template <class V>
FERRULE_FORCE_INLINE V fmod(V x, V y) {
  const V a = fabs(x), b = fabs(y), quotient = trunc(a / b);
  // The last test is for threads that flush subnormals, where a negative rest could pass as zero.
  const auto easy = (quotient < kRounder<V>)&(b < kInfinity<V>)&(b > pick<V>(0x1p-100, 0x1p-960));
  if (__builtin_expect(any(!easy), false)) return long_fmod(x, y);
  const V rest = fma(-quotient, b, a);
  return copysign(select(rest < 0, rest + b, rest), x);
}

}  // namespace ferrule::detail::math
