// `abs`, `min`, `max` and `clamp`, which keep integers as integers.

#pragma once

#include "ferrule/math/functions.h"

namespace ferrule {
namespace detail {

template <class A>
FERRULE_FORCE_INLINE constexpr auto magnitude(A a) {
  if constexpr (std::is_enum_v<A>) {
    return detail::magnitude(+a);
  } else if constexpr (kIsPacked<A>) {
    return A::from_bits(a.bits() & 0x7fff);
  } else if constexpr (!Integer<A>) {
    return A(ferrule::fabs(a));
  } else if constexpr (std::is_signed_v<A>) {
    // In unsigned arithmetic, so that the most negative value wraps, as in NumPy.
    return a < 0 ? static_cast<A>(0 - static_cast<std::make_unsigned_t<A>>(a)) : a;
  } else {
    return a;
  }
}

template <bool Larger, class F>
FERRULE_FORCE_INLINE constexpr F float_extreme(F x, F y) {
  if (__builtin_is_constant_evaluated()) return x != x || (Larger ? x > y : x < y) ? x : y;
  return Larger ? math::max(x, y) : math::min(x, y);
}

/// Whether a `float` holds this value, as far as is known while compiling.
template <class A>
FERRULE_FORCE_INLINE constexpr bool is_known_float(A a) {
  if (std::is_same_v<Compute<A>, float>) return true;
  return FERRULE_IS_KNOWN(static_cast<double>(a)) &&
         static_cast<float>(a) == static_cast<double>(a);
}

/// The larger or the smaller of two values, in a type that holds it.
template <bool Larger, class A, class B>
FERRULE_FORCE_INLINE constexpr auto extreme(A a, B b) {
  if constexpr (!Integer<A> || !Integer<B>) {
    using F = CommonFloat<A, B>;
    using Result = std::conditional_t<std::is_same_v<A, B>, A, FloatResult<A, B>>;
    const auto x = static_cast<F>(a), y = static_cast<F>(b);
    if constexpr (std::is_same_v<F, double>) {
      // As in `max(x, 0.0)`. The result is the same, from vectors with twice as many lanes.
      if (is_known_float(a) && is_known_float(b)) {
        return static_cast<Result>(float_extreme<Larger, float>(x, y));
      }
    }
    return static_cast<Result>(float_extreme<Larger>(x, y));
  } else if constexpr (std::is_same_v<A, B>) {
    return (Larger ? a > b : a < b) ? a : b;
  } else if constexpr (std::is_signed_v<decltype(a + b)> ||
                       std::is_signed_v<decltype(+a)> == std::is_signed_v<decltype(+b)>) {
    return detail::extreme<Larger, decltype(a + b), decltype(a + b)>(a, b);
  } else if constexpr (std::is_signed_v<decltype(+b)>) {
    return detail::extreme<Larger>(b, a);
  } else if constexpr (sizeof(B) < 8) {
    return detail::extreme<Larger, int64_t, int64_t>(a, b);
  } else if constexpr (Larger) {
    return a < 0 ? b : detail::extreme<true, B, B>(a, b);
  } else {
    return a < 0 ? int64_t{a} : static_cast<int64_t>(detail::extreme<false, B, B>(a, b));
  }
}

template <class X, class Low, class High>
FERRULE_FORCE_INLINE constexpr auto clamped(X x, Low low, High high) {
  using Result = decltype(detail::extreme<false>(detail::extreme<true>(x, low), high));
  if constexpr (std::is_same_v<X, float> && std::is_same_v<Result, double>) {
    if (is_known_float(low) && is_known_float(high)) {
      return Result{detail::clamped(x, static_cast<float>(low), static_cast<float>(high))};
    }
  }
  return detail::extreme<false>(detail::extreme<true>(x, low), high);
}

}  // namespace detail

template <class... A>
requires detail::Reals<1, A...> FERRULE_FORCE_INLINE constexpr auto abs(A... a) {
  return detail::magnitude(a...);
}

template <class... A>
requires detail::Reals<2, A...> FERRULE_FORCE_INLINE constexpr auto min(A... a) {
  return detail::extreme<false>(a...);
}

template <class... A>
requires detail::Reals<2, A...> FERRULE_FORCE_INLINE constexpr auto max(A... a) {
  return detail::extreme<true>(a...);
}

template <class... A>
requires detail::Reals<3, A...> FERRULE_FORCE_INLINE constexpr auto clamp(A... a) {
  return detail::clamped(a...);
}

}  // namespace ferrule
