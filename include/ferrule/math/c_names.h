// Leads the C library's names, and so `std::exp` and `expf` too, to Ferrule's code.
//
// Once <math.h> is included, `::exp(double)` beats any template, and a call of the C library would
// silently keep its loop from vectorising. A `gnu_inline` definition is only ever inlined: it emits
// no symbol, and the function's address is still the C library's.

#pragma once

#include "ferrule/math/functions.h"

// Other C libraries declare these with other exception specifications.
#if (defined(FERRULE_READING) || defined(FERRULE_OWN_MATH)) && defined(__GLIBC__)

// NOLINTBEGIN(bugprone-macro-parentheses)
#if defined(FERRULE_READING)  // The compiler knows each function by its name.
#define FERRULE_REPLACE(head, ...) head noexcept;
#elif defined(__clang__)
#define FERRULE_REPLACE(head, ...) \
  extern inline __attribute__((gnu_inline, always_inline)) head noexcept { __VA_ARGS__; }
#else
// With `always_inline`, GCC would refuse `constexpr double k = log(2.0)`. Launch loops flatten.
#define FERRULE_REPLACE(head, ...) \
  extern inline __attribute__((gnu_inline)) head noexcept { __VA_ARGS__; }
#endif
#define FERRULE_UNARY(name)                                                      \
  FERRULE_REPLACE(float name##f(float x), return ferrule::detail::math::name(x)) \
  FERRULE_REPLACE(double name(double x), return ferrule::detail::math::name(x))
#define FERRULE_BINARY(name)                                                                 \
  FERRULE_REPLACE(float name##f(float x, float y), return ferrule::detail::math::name(x, y)) \
  FERRULE_REPLACE(double name(double x, double y), return ferrule::detail::math::name(x, y))
#define FERRULE_DECLARE(name) float name##f(float) noexcept;
// NOLINTEND(bugprone-macro-parentheses)

extern "C" {
// So that `sqrtf` is no less available than `expf`.
FERRULE_NATIVE_UNARY(FERRULE_DECLARE)
float copysignf(float, float) noexcept;
float fmaf(float, float, float) noexcept;

FERRULE_OWN_UNARY(FERRULE_UNARY)
FERRULE_OWN_BINARY(FERRULE_BINARY)
FERRULE_BINARY(pow)
#if defined(FERRULE_LIBMVEC)
FERRULE_UNARY(cos)
FERRULE_DECLARE(tan)  // An older libmvec lacks it.
#else
FERRULE_PERIODIC(FERRULE_UNARY)
#endif
FERRULE_REPLACE(void sincosf(float x, float* sine, float* cosine),
                *sine = ferrule::detail::math::sin(x), *cosine = ferrule::detail::math::cos(x))
FERRULE_REPLACE(void sincos(double x, double* sine, double* cosine),
                *sine = ferrule::detail::math::sin(x), *cosine = ferrule::detail::math::cos(x))
}

#undef FERRULE_REPLACE
#undef FERRULE_DECLARE
#undef FERRULE_UNARY
#undef FERRULE_BINARY
#endif

#if defined(FERRULE_OWN_MATH) && defined(__GLIBC__)
// <cmath> defines its `float` overloads by builtins, which no definition can replace. But they lie
// in the global namespace, so a function of the same name in `std` hides them from it.
#define FERRULE_HIDE(name, by)                                   \
  template <class... A>                                          \
  FERRULE_FORCE_INLINE constexpr auto __builtin_##name(A... a) { \
    return ::by(a...);                                           \
  }
#define FERRULE_LEAD(name) FERRULE_HIDE(name##f, name##f)

namespace std {  // NOLINT(cert-dcl58-cpp)
FERRULE_OWN_UNARY(FERRULE_LEAD)
FERRULE_OWN_BINARY(FERRULE_LEAD)
FERRULE_PERIODIC(FERRULE_LEAD)
FERRULE_LEAD(pow)
FERRULE_HIDE(signbit, ferrule::signbit)  // The builtin does not vectorise on doubles.
}  // namespace std

#undef FERRULE_LEAD
#undef FERRULE_HIDE
#endif
