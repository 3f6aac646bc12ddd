// Every maths function on a `V`, which is a `float`, a `double` or a vector of either.
//
// `detail::math` has each function of names.h, `fma`, and those below. Their arguments all have the
// same type, but the exponent of `pow` may be a scalar.

#pragma once

#include "ferrule/math/polynomials.h"

#if defined(FERRULE_READING)
#include "ferrule/reading/markers.h"
#elif defined(FERRULE_OWN_MATH)
#include "ferrule/math/angles.h"
#include "ferrule/math/arithmetic.h"
#include "ferrule/math/exponential.h"
#include "ferrule/math/logarithm.h"
#include "ferrule/math/periodic.h"
#endif

/// Whether the optimiser knows the value of a scalar, once everything is inlined.
#if defined(__NVCC__)
#define FERRULE_IS_KNOWN(x) false
#else
#define FERRULE_IS_KNOWN(x) __builtin_constant_p(x)
#endif

namespace ferrule::detail::math {

/// `x`, or a NaN where `y` is one.
template <class V>
FERRULE_FORCE_INLINE V with_nan_of(V y, V x) {
  // Below AVX-512 a true comparison is itself a NaN, and joining it costs less than selecting.
  if constexpr (Vector<V> && sizeof(V) < 64) return from_bits<V>(to_bits(x) | Bits<V>(y != y));
  return select(y != y, y, x);
}

#if defined(FERRULE_READING)
using reading::like;
using reading::max;
using reading::min;
#else
/// `value`, with the derivative of `other`.
template <class V>
FERRULE_FORCE_INLINE V like(V value, V /*other*/) {
  return value;
}

/// NaN if either is. With a constant `y`, the test folds away.
template <class V>
FERRULE_FORCE_INLINE V min(V x, V y) {
  return with_nan_of(y, at_most(x, y));
}
template <class V>
FERRULE_FORCE_INLINE V max(V x, V y) {
  return with_nan_of(y, at_least(x, y));
}
#endif

template <class V>
FERRULE_FORCE_INLINE V lerp(V from, V to, V t) {
  return fma(t, to, fma(-t, from, from));  // Exact at both ends.
}

template <class V>
FERRULE_FORCE_INLINE V rsqrt(V x) {
#if defined(FERRULE_READING)
  return reading::rsqrt(x);
#elif defined(__NVCC__) && defined(__CUDA_ARCH__)
  return ::rsqrt(x);
#else
  return 1 / sqrt(x);
#endif
}

template <class V>
FERRULE_FORCE_INLINE V erfinv(V x) {
#if defined(FERRULE_READING)
  return reading::erfinv(x);
#elif defined(__NVCC__) && defined(__CUDA_ARCH__)
  return ::erfinv(x);
#else
  const V w = -log(fma(-x, x, 1)), t = Lane<V>(0.625) - 8 / (w + 8);
  return x * select(w == kInfinity<V>, w, fma(w, polynomial<kErfinv>(t), 0.886226925452758));
#endif
}

/// `x^n` by squaring, for `|n| <= 16`.
template <class V>
FERRULE_FORCE_INLINE V small_pow(V x, int n) {
  const int count = n < 0 ? -n : n;
  const V x2 = x * x, x4 = x2 * x2, x8 = x4 * x4;
  V y = count & 1 ? x : splat<V>(1);
  if (count & 2) y *= x2;
  if (count & 4) y *= x4;
  if (count & 8) y *= x8;
  if (count & 16) y *= x8 * x8;
  return n < 0 ? 1 / y : y;
}

/// `y` is a `V` or any scalar. Small whole constants multiply, and constant halves take a root.
template <class V, class Y>
FERRULE_FORCE_INLINE V pow(V x, Y y) {
#if defined(FERRULE_READING)
  return reading::pow(x, static_cast<std::conditional_t<Integer<Y>, int64_t, V>>(y));
#else
  if constexpr (Integer<Y>) {
#if defined(__NVCC__)
    constexpr bool known = true;  // On a GPU the branch costs less than the general case.
#else
    const bool known = FERRULE_IS_KNOWN(y);
#endif
    const auto exponent = static_cast<Lane<V>>(y);
    if (known && fabs(exponent) <= 16) return small_pow(x, static_cast<int>(y));
    // The sign is taken from the integer, as a large one turns even when it is converted.
    const V magnitude = general::pow(fabs(x), splat<V>(exponent));
    return y & 1 ? copysign(magnitude, x) : magnitude;
  } else {
    if constexpr (!Vector<Y>) {
      if (FERRULE_IS_KNOWN(y)) {
        if (fabs(y) <= 16 && y == static_cast<int>(y)) return small_pow(x, static_cast<int>(y));
        const V root = select(fabs(x) == kInfinity<V>, fabs(x), fabs(sqrt(x)));
        if (y == Y(0.5)) return root;
        if (y == Y(-0.5)) return 1 / root;
        if (y == Y(1.5)) return root * fabs(x);
      }
    }
    return general::pow(x, splat<V>(y));
  }
#endif
}

}  // namespace ferrule::detail::math
