// Leads the C library's names, and so `std::exp` and `expf` too, to Ferrule's code.
//
// Once <math.h> is included, `::exp(double)` beats any template, and a call of the C library would
// silently keep its loop from vectorising. A `gnu_inline` definition is only ever inlined: it emits
// no symbol, and the function's address is still the C library's.

#pragma once

#include "ferrule/math/generic.h"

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
namespace ferrule::detail {

/// The builtin `signbit` does not vectorise on doubles.
template <class F>
FERRULE_FORCE_INLINE constexpr bool has_sign(F x) {
  return libm::copysign(static_cast<CommonFloat<F>>(1), x) < 0;
}

}  // namespace ferrule::detail

// <cmath> defines its `float` overloads by these builtins, which no definition can replace.
// NOLINTBEGIN(bugprone-reserved-identifier)
#define __builtin_sinf(...) ::sinf(__VA_ARGS__)
#define __builtin_cosf(...) ::cosf(__VA_ARGS__)
#define __builtin_tanf(...) ::tanf(__VA_ARGS__)
#define __builtin_asinf(...) ::asinf(__VA_ARGS__)
#define __builtin_acosf(...) ::acosf(__VA_ARGS__)
#define __builtin_atanf(...) ::atanf(__VA_ARGS__)
#define __builtin_sinhf(...) ::sinhf(__VA_ARGS__)
#define __builtin_coshf(...) ::coshf(__VA_ARGS__)
#define __builtin_tanhf(...) ::tanhf(__VA_ARGS__)
#define __builtin_asinhf(...) ::asinhf(__VA_ARGS__)
#define __builtin_acoshf(...) ::acoshf(__VA_ARGS__)
#define __builtin_atanhf(...) ::atanhf(__VA_ARGS__)
#define __builtin_expf(...) ::expf(__VA_ARGS__)
#define __builtin_exp2f(...) ::exp2f(__VA_ARGS__)
#define __builtin_expm1f(...) ::expm1f(__VA_ARGS__)
#define __builtin_logf(...) ::logf(__VA_ARGS__)
#define __builtin_log2f(...) ::log2f(__VA_ARGS__)
#define __builtin_log10f(...) ::log10f(__VA_ARGS__)
#define __builtin_log1pf(...) ::log1pf(__VA_ARGS__)
#define __builtin_cbrtf(...) ::cbrtf(__VA_ARGS__)
#define __builtin_erff(...) ::erff(__VA_ARGS__)
#define __builtin_erfcf(...) ::erfcf(__VA_ARGS__)
#define __builtin_roundf(...) ::roundf(__VA_ARGS__)
#define __builtin_powf(...) ::powf(__VA_ARGS__)
#define __builtin_atan2f(...) ::atan2f(__VA_ARGS__)
#define __builtin_hypotf(...) ::hypotf(__VA_ARGS__)
#define __builtin_fmodf(...) ::fmodf(__VA_ARGS__)
#define __builtin_fminf(...) ::fminf(__VA_ARGS__)
#define __builtin_fmaxf(...) ::fmaxf(__VA_ARGS__)
#define __builtin_fdimf(...) ::fdimf(__VA_ARGS__)
#define __builtin_signbit(...) ::ferrule::detail::has_sign(__VA_ARGS__)
// NOLINTEND(bugprone-reserved-identifier)

#endif
