// Stand-ins for functions of libstdc++ that the compiler could not follow, or whose shortcuts at
// special values lose a derivative. src/compiler/read/prepare.cc leads their calls here.

#pragma once

#include "ferrule/math/complex.h"

namespace ferrule::detail::reading {

// NOLINTBEGIN(bugprone-macro-parentheses,misc-definitions-in-headers)
#define FERRULE_INSTEAD_OF(symbol, head, value) \
  head asm("ferrule.instead." symbol);          \
  head { return value; }

// Where the base is real, it raises only the real part.
#define FERRULE_POW(F, code)                                                    \
  FERRULE_INSTEAD_OF("_ZSt3powI" code "ESt7complexIT_ERKS2_RKS1_",              \
                     std::complex<F> pow(const std::complex<F>& z, const F& y), \
                     detail::like(Complex<F>(std::pow<F>(z, y)), ferrule::pow(Complex<F>(z), y)))
#if defined(_GLIBCXX_COMPLEX)
FERRULE_POW(float, "f")
FERRULE_POW(double, "d")
#endif

// It returns `b` where `t` is one, and where the ends are equal.
#define FERRULE_LERP(F, code)                                                   \
  FERRULE_INSTEAD_OF("_ZSt6__lerpI" code "ET_S0_S0_S0_", F lerp(F a, F b, F t), \
                     math::like(std::__lerp(a, b, t), a + t * (b - a)))
#if defined(_GLIBCXX_CMATH)
FERRULE_LERP(float, "f")
FERRULE_LERP(double, "d")
#endif

// It asks the stream's locale for a newline, by a virtual call.
#if defined(_GLIBCXX_OSTREAM)
FERRULE_INSTEAD_OF("_ZSt4endlIcSt11char_traitsIcEERSt13basic_ostreamIT_T0_ES6_",
                   std::ostream& endl(std::ostream& stream), stream.put('\n').flush())
#endif

// The distributions of <random> count a generator's bits by a ratio of logarithms in `long double`,
// which LLVM does not work out.
long double bits_of_range(long double range) asm("ferrule.bits_of_range");
long double bits_of_range(long double range) { return __builtin_log2(static_cast<double>(range)); }
// NOLINTEND(bugprone-macro-parentheses,misc-definitions-in-headers)

#undef FERRULE_LERP
#undef FERRULE_POW
#undef FERRULE_INSTEAD_OF

}  // namespace ferrule::detail::reading
