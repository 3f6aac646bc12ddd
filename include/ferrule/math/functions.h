// The float functions as kernels call them: argument types are promoted here.
//
// Each function is variadic, because any other template of its name is then more specialised: the
// user's own, or one for a scalar class, wins. Where <math.h> has a template for integer or mixed
// arguments, a second overload of the same shape beats it by being constrained.

#pragma once

#include "ferrule/math/generic.h"
#include "ferrule/scalar/float16.h"

namespace ferrule {
namespace detail {

template <int N, class... A>
concept Reals = sizeof...(A) == N && (Real<A> && ...);

template <class A, class B>
concept Mixed = Builtin<A> && Builtin<B> &&(Integer<A> || !std::is_same_v<A, B>);

/// Converts one of the arguments `All` of a float function to the type that it computes in.
template <class... All, class A>
FERRULE_FORCE_INLINE constexpr CommonFloat<All...> promote(A a) {
  return static_cast<CommonFloat<All...>>(a);
}

template <class... A>
concept Long = AnyComputesIn<long double, A...>;

template <class A, class B>
FERRULE_FORCE_INLINE constexpr FloatResult<A, B> power(A a, B b) {
  const auto x = promote<A, B>(a);
  if constexpr (!Long<A, B>) {
    using Exponent = std::conditional_t<std::is_integral_v<B>, B, decltype(x)>;
    if (!__builtin_is_constant_evaluated()) return math::pow(x, static_cast<Exponent>(b));
  }
  return libm::pow(x, promote<A, B>(b));
}

}  // namespace detail

// clang-format off
#define FERRULE_VARIADIC(name, count)                                                         \
  template <class... A> requires detail::Reals<count, A...>                                   \
  FERRULE_FORCE_INLINE constexpr detail::FloatResult<A...> name(A... a) {                     \
    if constexpr (!detail::Long<A...>) {                                                      \
      if (!__builtin_is_constant_evaluated()) {                                               \
        return detail::math::name(detail::promote<A...>(a)...);                               \
      }                                                                                       \
    }                                                                                         \
    return detail::libm::name(detail::promote<A...>(a)...);                                   \
  }
#define FERRULE_UNARY(name)                                                                   \
  FERRULE_VARIADIC(name, 1)                                                                   \
  template <detail::Integer A>                                                                \
  FERRULE_FORCE_INLINE constexpr double name(A a) {                                           \
    return ferrule::name(detail::promote<A>(a));                                              \
  }
#define FERRULE_BINARY(name)                                                                  \
  FERRULE_VARIADIC(name, 2)                                                                   \
  template <class A, class B> requires detail::Mixed<A, B>                                    \
  FERRULE_FORCE_INLINE constexpr detail::FloatResult<A, B> name(A a, B b) {                   \
    return ferrule::name(detail::promote<A, B>(a), detail::promote<A, B>(b));                 \
  }
#define FERRULE_FORMULA(Result, name, ...)                                                    \
  template <class... A> requires detail::Reals<1, A...>                                       \
  FERRULE_FORCE_INLINE Result name(A... a) {                                                  \
    const auto x = detail::promote<A...>(a...);                                               \
    return __VA_ARGS__;                                                                       \
  }

FERRULE_EACH_UNARY(FERRULE_UNARY)
FERRULE_OWN_BINARY(FERRULE_BINARY)
FERRULE_NATIVE_BINARY(FERRULE_BINARY)
FERRULE_LIBM_BINARY(FERRULE_BINARY)
FERRULE_VARIADIC(fma, 3)
FERRULE_FORMULA(detail::FloatResult<A...>, rsqrt, detail::math::rsqrt(x))
FERRULE_FORMULA(detail::FloatResult<A...>, erfinv, detail::math::erfinv(x))
FERRULE_FORMULA(bool, isnan, x != x)
FERRULE_FORMULA(bool, isinf, detail::libm::fabs(x) == __builtin_huge_valf())
FERRULE_FORMULA(bool, isfinite, detail::libm::fabs(x) < __builtin_huge_valf())
FERRULE_FORMULA(constexpr bool, signbit, detail::libm::copysign(decltype(x){1}, x) < 0)
FERRULE_FORMULA(long, lround, static_cast<long>(ferrule::round(x)))
FERRULE_FORMULA(long long, llround, static_cast<long long>(ferrule::round(x)))
FERRULE_FORMULA(long, lrint, static_cast<long>(ferrule::rint(x)))
FERRULE_FORMULA(long long, llrint, static_cast<long long>(ferrule::rint(x)))
FERRULE_FORMULA(detail::FloatResult<A...>, exp10, detail::power(10, x))
#undef FERRULE_VARIADIC
#undef FERRULE_UNARY
#undef FERRULE_BINARY
#undef FERRULE_FORMULA

template <class A, class B, class C>
  requires(detail::Mixed<A, B> && detail::Builtin<C>) || (detail::Builtin<A> && detail::Mixed<B, C>)
FERRULE_FORCE_INLINE constexpr detail::FloatResult<A, B, C> fma(A a, B b, C c) {
  using detail::promote;
  return ferrule::fma(promote<A, B, C>(a), promote<A, B, C>(b), promote<A, B, C>(c));
}

template <class... A> requires detail::Reals<2, A...>
FERRULE_FORCE_INLINE constexpr detail::FloatResult<A...> pow(A... a) {
  return detail::power(a...);
}

template <class A, class B> requires detail::Mixed<A, B>
FERRULE_FORCE_INLINE constexpr detail::FloatResult<A, B> pow(A a, B b) {
  return detail::power(a, b);
}

template <class... A> requires detail::Reals<3, A...>
FERRULE_FORCE_INLINE detail::FloatResult<A...> lerp(A... a) {
  return detail::math::lerp(detail::promote<A...>(a)...);
}

// These have one more parameter pack, always empty, for the same reason that the rest are variadic.

/// The same value, with no derivative.
template <detail::Real A, class... None> requires(sizeof...(None) == 0)
FERRULE_FORCE_INLINE A stop_gradient(A a, None...) {
  if constexpr (detail::Integer<A> || detail::Long<A>) {
    return a;
  } else {
    return static_cast<A>(detail::math::like(detail::promote<A>(a), detail::Compute<A>(0)));
  }
}

template <detail::Real A, detail::Real R, class... None> requires(sizeof...(None) == 0)
FERRULE_FORCE_INLINE void sincos(A a, R* sine, R* cosine, None...) {
  *sine = ferrule::sin(a);
  *cosine = ferrule::cos(a);
}

template <detail::Real A, class... None> requires(sizeof...(None) == 0)
FERRULE_FORCE_INLINE detail::FloatResult<A> ldexp(A a, int exponent, None...) {
  return detail::libm::ldexp(detail::promote<A>(a), exponent);
}

template <detail::Real A, class... None> requires(sizeof...(None) == 0)
FERRULE_FORCE_INLINE detail::FloatResult<A> frexp(A a, int* exponent, None...) {
  return detail::libm::frexp(detail::promote<A>(a), exponent);
}

template <detail::Real A, detail::Real R, class... None> requires(sizeof...(None) == 0)
FERRULE_FORCE_INLINE detail::FloatResult<A> modf(A a, R* whole, None...) {
  const auto x = detail::promote<A>(a), rounded = ferrule::trunc(x);
  *whole = rounded;
  const auto rest = x - rounded;
  return detail::math::like(ferrule::copysign(ferrule::isinf(x) ? 0 : rest, x), rest);
}
// clang-format on

}  // namespace ferrule
