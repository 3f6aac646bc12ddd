// `std::complex` calls the C library, whose code the compiler cannot see. These stand in for it.

#pragma once

#include "ferrule/math/complex.h"

namespace ferrule::detail::reading {

template <class C>
auto from_c(C z) {
  return Complex(__real__ z, __imag__ z);
}

template <class F>
auto to_c(Complex<F> z) {
  return __builtin_complex(z.real(), z.imag());
}

// NOLINTBEGIN(bugprone-macro-parentheses,misc-definitions-in-headers)
#define FERRULE_IN_C(Result, name, suffix, params, value) \
  Result c##name params asm("c" #name suffix);            \
  Result c##name params { return value; }
#define FERRULE_UNARY(F, suffix, name) \
  FERRULE_IN_C(_Complex F, name, suffix, (_Complex F z), to_c(ferrule::name(from_c(z))))
#define FERRULE_ALL(F, suffix)                                          \
  FERRULE_IN_C(F, abs, suffix, (_Complex F z), ferrule::abs(from_c(z))) \
  FERRULE_IN_C(F, arg, suffix, (_Complex F z), ferrule::arg(from_c(z))) \
  FERRULE_IN_C(_Complex F, pow, suffix, (_Complex F z, _Complex F w),   \
               to_c(ferrule::pow(from_c(z), from_c(w))))                \
  FERRULE_UNARY(F, suffix, exp)                                         \
  FERRULE_UNARY(F, suffix, log)                                         \
  FERRULE_UNARY(F, suffix, sqrt)                                        \
  FERRULE_UNARY(F, suffix, sin)                                         \
  FERRULE_UNARY(F, suffix, sinh)                                        \
  FERRULE_UNARY(F, suffix, asin)                                        \
  FERRULE_UNARY(F, suffix, cos)                                         \
  FERRULE_UNARY(F, suffix, cosh)                                        \
  FERRULE_UNARY(F, suffix, acos)                                        \
  FERRULE_UNARY(F, suffix, tan)                                         \
  FERRULE_UNARY(F, suffix, tanh)                                        \
  FERRULE_UNARY(F, suffix, atan)                                        \
  FERRULE_UNARY(F, suffix, asinh)                                       \
  FERRULE_UNARY(F, suffix, acosh)                                       \
  FERRULE_UNARY(F, suffix, atanh)
FERRULE_ALL(float, "f")
FERRULE_ALL(double, "")
// NOLINTEND(bugprone-macro-parentheses,misc-definitions-in-headers)
#undef FERRULE_ALL
#undef FERRULE_UNARY
#undef FERRULE_IN_C

}  // namespace ferrule::detail::reading
