// The maths functions on lanes.
//
// `R` is the type of the user's own call on scalars. It says in which type to compute, whichever of
// Ferrule's, C's and the standard library's overloads that call would have reached.

#ifndef FERRULE_LANES_FUNCTIONS_H_
#define FERRULE_LANES_FUNCTIONS_H_

#include "ferrule/lanes/control.h"
#include "ferrule/math.h"

namespace ferrule::detail::lanes::functions {

#define FERRULE_ON_REGISTERS(name)                                                \
  template <class R, class A, class... Rest>                                      \
  FERRULE_FORCE_INLINE Lanes<R> name(const A& a, const Rest&... rest) {           \
    const auto f = [](auto... x) FERRULE_INLINED { return math::name(x...); };    \
    return {spread<Compute<R>>(a).held.map(f, spread<Compute<R>>(rest).held...)}; \
  }
FERRULE_EACH_UNARY(FERRULE_ON_REGISTERS)
FERRULE_OWN_BINARY(FERRULE_ON_REGISTERS)
FERRULE_NATIVE_BINARY(FERRULE_ON_REGISTERS)
FERRULE_LIBM_BINARY(FERRULE_ON_REGISTERS)
FERRULE_ON_REGISTERS(fma)
FERRULE_ON_REGISTERS(rsqrt)
FERRULE_ON_REGISTERS(lerp)
#undef FERRULE_ON_REGISTERS

template <class R, class A, class B>
FERRULE_FORCE_INLINE Lanes<R> pow(const A& a, const B& b) {
  using F = Compute<R>;
  const auto x = spread<F>(a).held;
  const auto general = [](auto u, auto v) FERRULE_INLINED { return math::pow(u, v); };
  if constexpr (!Varying<B>) {
    const auto y = static_cast<std::conditional_t<std::is_integral_v<B>, B, F>>(b);
    return {x.map([y](auto u) FERRULE_INLINED { return math::pow(u, y); })};
  } else if constexpr (Integer<Scalar<B>>) {
    // The sign is taken from the integer, as a large one turns even when it is converted.
    const Lanes<F> size{fabs<F>(a).held.map(general, spread<F>(b).held)};
    return {choose(b & 1, copysign<F>(size, a), size).held};
  } else {
    return {x.map(general, spread<F>(b).held)};
  }
}

template <class R, class A>
FERRULE_FORCE_INLINE Lanes<R> exp10(const A& a) {
  return pow<R>(10, spread<Compute<R>>(a));
}

template <class R, class A>
FERRULE_FORCE_INLINE Lanes<R> abs(const A& a) {
  if constexpr (Integer<R>) {
    const Lanes<R> x = spread<R>(a);
    return select(x < 0, spread<R>(-x), x);
  } else {
    return fabs<R>(a);
  }
}

#define FERRULE_TEST(name, test)                   \
  template <class R, class A>                      \
  FERRULE_FORCE_INLINE Lanes<R> name(const A& a) { \
    using F = CommonFloat<Scalar<A>>;              \
    static_assert(std::is_same_v<R, bool>);        \
    const Lanes<F> x = spread<F>(a);               \
    return test;                                   \
  }
FERRULE_TEST(isnan, x != x)
FERRULE_TEST(isinf, fabs<F>(x) == math::kInfinity<F>)
FERRULE_TEST(isfinite, fabs<F>(x) < math::kInfinity<F>)
FERRULE_TEST(signbit, copysign<F>(1, x) < 0)
#undef FERRULE_TEST

#define FERRULE_TO_INTEGER(name, rounding)                 \
  template <class R, class A>                              \
  FERRULE_FORCE_INLINE Lanes<R> name(const A& a) {         \
    return spread<R>(rounding<CommonFloat<Scalar<A>>>(a)); \
  }
FERRULE_TO_INTEGER(lround, round)
FERRULE_TO_INTEGER(llround, round)
FERRULE_TO_INTEGER(lrint, rint)
FERRULE_TO_INTEGER(llrint, rint)
#undef FERRULE_TO_INTEGER

/// The standard library's `min` and `max` return a reference, and treat a NaN in their own way.
template <bool Larger, class R, class A, class B>
FERRULE_FORCE_INLINE auto extreme(const A& a, const B& b) {
  using T = std::remove_cvref_t<R>;
  if constexpr (std::is_reference_v<R>) {
    return select(spread<bool>(Larger ? a < b : b < a), spread<T>(b), spread<T>(a));
  } else if constexpr (!Integer<T>) {
    const auto f = [](auto x, auto y)
                       FERRULE_INLINED { return Larger ? math::max(x, y) : math::min(x, y); };
    return Lanes<T>{spread<Compute<T>>(a).held.map(f, spread<Compute<T>>(b).held)};
  } else {
    const auto x = to<T>(a);
    const auto y = to<T>(b);
    static_assert(!std::is_same_v<Common<A, B>, uint64_t> ||
                      (std::is_unsigned_v<Scalar<A>> && std::is_unsigned_v<Scalar<B>>),
                  "min or max mixes a signed integer with a 64-bit unsigned one");
    return select(spread<bool>(Larger ? x < y : y < x), spread<T>(y), spread<T>(x));
  }
}

template <class R, class A, class B>
FERRULE_FORCE_INLINE auto min(const A& a, const B& b) {
  return extreme<false, R>(a, b);
}

template <class R, class A, class B>
FERRULE_FORCE_INLINE auto max(const A& a, const B& b) {
  return extreme<true, R>(a, b);
}

template <class R, class A, class Low, class High>
FERRULE_FORCE_INLINE auto clamp(const A& a, const Low& low, const High& high) {
  if constexpr (std::is_reference_v<R>) {
    return choose(a < low, low, choose(high < a, high, a));
  } else if constexpr (kIsRamp<A> && !Varying<Low> && !Varying<High> &&
                       std::is_same_v<R, Scalar<A>> && std::is_same_v<R, Common<Low, R>> &&
                       std::is_same_v<R, Common<High, R>>) {
    // Both tests are then on the ramp itself, which is cheaper.
    const R bottom = ferrule::min(low, high);
    return choose(a > high, R(high), choose(a < bottom, bottom, a));
  } else {
    return min<R>(max<decltype(ferrule::max(scalar(a), scalar(low)))>(a, low), high);
  }
}

}  // namespace ferrule::detail::lanes::functions

/// The lanes' form of the function that the user's code spells as `spelled`.
#define FERRULE_LANES_MATH(spelled, name)                                                 \
  [](const auto&... ferrule_a) FERRULE_INLINED {                                          \
    return ::ferrule::detail::lanes::functions::name<decltype(spelled(FERRULE_SCALARS))>( \
        ferrule_a...);                                                                    \
  }

#endif  // FERRULE_LANES_FUNCTIONS_H_
