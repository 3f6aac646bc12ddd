// The float functions as kernels call them: argument types are promoted here.
//
// Each function is variadic, because any other template of its name is then more specialised: the
// user's own, or one for a scalar class, wins. Where <math.h> has a template for integer or mixed
// arguments, a second overload of the same shape beats it by being constrained.

#ifndef FERRULE_MATH_FUNCTIONS_H_
#define FERRULE_MATH_FUNCTIONS_H_

#include "ferrule/math/libm.h"
#include "ferrule/scalar/float16.h"

namespace ferrule {
namespace detail {
namespace math = libm;

template <int N, class... A>
concept Reals = sizeof...(A) == N && (Real<A> && ...);

template <class A, class B>
concept Mixed = Builtin<A> && Builtin<B> &&(Integer<A> || !std::is_same_v<A, B>);

/// Converts one of the arguments `All` of a float function to the type that it computes in.
template <class... All, class A>
FERRULE_FORCE_INLINE constexpr auto promote(A a) {
#if defined(FERRULE_INTEGER_TYPES)
  static_assert(!(Integer<All> && ...),
                "float maths on an integer: pass float arrays, or cast the value to a float type");
#endif
  return static_cast<CommonFloat<All...>>(a);
}

}  // namespace detail

#define FERRULE_VARIADIC(name, count)                                                          \
  template <class... A>                                                                        \
  requires detail::Reals<count, A...> FERRULE_FORCE_INLINE constexpr detail::FloatResult<A...> \
  name(A... a) {                                                                               \
    return detail::math::name(detail::promote<A...>(a)...);                                    \
  }
#define FERRULE_UNARY(name)                         \
  FERRULE_VARIADIC(name, 1)                         \
  template <detail::Integer A>                      \
  FERRULE_FORCE_INLINE constexpr double name(A a) { \
    return ferrule::name(detail::promote<A>(a));    \
  }
#define FERRULE_BINARY(name)                                                                  \
  FERRULE_VARIADIC(name, 2)                                                                   \
  template <class A, class B>                                                                 \
  requires detail::Mixed<A, B> FERRULE_FORCE_INLINE constexpr detail::FloatResult<A, B> name( \
      A a, B b) {                                                                             \
    return ferrule::name(detail::promote<A, B>(a), detail::promote<A, B>(b));                 \
  }
FERRULE_EACH_UNARY(FERRULE_UNARY)
FERRULE_EACH_BINARY(FERRULE_BINARY)
FERRULE_VARIADIC(fma, 3)
#undef FERRULE_VARIADIC
#undef FERRULE_UNARY
#undef FERRULE_BINARY

template <class... A>
requires detail::Reals<1, A...> FERRULE_FORCE_INLINE detail::FloatResult<A...> rsqrt(A... a) {
  return 1 / ferrule::sqrt(a...);
}

#define FERRULE_PREDICATE(name)                                                      \
  template <class... A>                                                              \
  requires detail::Reals<1, A...> FERRULE_FORCE_INLINE constexpr bool name(A... a) { \
    return __builtin_##name(static_cast<detail::CommonFloat<A>>(a)...);              \
  }
FERRULE_PREDICATE(isnan)
FERRULE_PREDICATE(isinf)
FERRULE_PREDICATE(isfinite)
FERRULE_PREDICATE(signbit)
#undef FERRULE_PREDICATE

}  // namespace ferrule

#endif  // FERRULE_MATH_FUNCTIONS_H_
