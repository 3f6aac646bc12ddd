// The inverse trigonometric functions.

#pragma once

#include "ferrule/math/polynomials.h"

namespace ferrule::detail::math {

template <class V>
inline constexpr Lane<V> kHalfPi = 1.5707963267948966;

/// `asin(a)` up to 1/2, and `acos(a) / 2` from there to 1.
template <class V>
FERRULE_FORCE_INLINE V folded_asin(V a) {
  const auto small = a <= Lane<V>(0.5);
  const V z = select(small, a * a, fma(a, -0.5, 0.5));
  const V s = select(small, a, sqrt(z));
  return fma(s * z, polynomial<kAsin>(z), s);
}

template <class V>
FERRULE_FORCE_INLINE V asin(V x) {
  const V folded = folded_asin(fabs(x));
  return copysign(select(fabs(x) <= Lane<V>(0.5), folded, fma(folded, -2, kHalfPi<V>)), x);
}

template <class V>
FERRULE_FORCE_INLINE V acos(V x) {
  const V folded = copysign(folded_asin(fabs(x)), x);
  const V outer = fma(folded, 2, select(x < 0, splat<V>(2 * kHalfPi<V>), V{}));
  return select(fabs(x) <= Lane<V>(0.5), kHalfPi<V> - folded, outer);
}

/// `atan(t)`, or `atan(1 / t)` where `inverted`, for `t` from 0 to 1.
template <class V, class Mask>
FERRULE_FORCE_INLINE V folded_atan(V t, Mask inverted) {
  const V z = t * t;
  const V angle = fma(t * z, polynomial<kAtan>(z), t);
  return select(inverted, kHalfPi<V> - angle, angle);
}

template <class V>
FERRULE_FORCE_INLINE V atan(V x) {
  const V a = fabs(x);
  return copysign(folded_atan(select(a > 1, 1 / a, a), a > 1), x);
}

template <class V>
FERRULE_FORCE_INLINE V atan2(V y, V x) {
  const V rise = fabs(y), run = fabs(x);
  const auto steep = rise > run;
  const V ratio = select(steep, run, rise) / select(steep, rise, run);
  // Two zeros or two infinities have an angle, but no ratio.
  const V t = select(rise == run, select(run == 0, V{}, splat<V>(1)), ratio);
  const V angle = folded_atan(t, steep);
  return copysign(select(copysign(splat<V>(1), x) < 0, 2 * kHalfPi<V> - angle, angle), y);
}

}  // namespace ferrule::detail::math
