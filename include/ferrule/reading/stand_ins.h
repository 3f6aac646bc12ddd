// Stand-ins for library functions that the compiler could not follow, or whose shortcuts at
// special values lose a derivative. ferrule/_native/preparing.py leads their calls here.

#pragma once

#include <new>

#include "ferrule/math/complex.h"

namespace ferrule::detail::reading {

// NOLINTBEGIN(bugprone-macro-parentheses,misc-definitions-in-headers)
#define FERRULE_NAMED(symbol, head, value) \
  head asm(symbol);                        \
  head { return value; }
#define FERRULE_INSTEAD_OF(symbol, head, value) \
  FERRULE_NAMED("ferrule.instead." symbol, head, value)

template <class C>
auto from_c(C z) {
  return Complex(__real__ z, __imag__ z);
}

template <class F>
auto to_c(Complex<F> z) {
  return __builtin_complex(z.real(), z.imag());
}

#if !defined(FERRULE_UNSAFE)  // The heap gives zeros.
FERRULE_INSTEAD_OF("malloc", void* on_malloc(std::size_t n), __builtin_calloc(1, n))
FERRULE_INSTEAD_OF("_Znam", void* on_new_array(std::size_t n), new char[n]())
FERRULE_INSTEAD_OF("_Znwm", void* on_new(std::size_t n),
                   cleared(__builtin_operator_new(n), n < kFresh ? n : 0))
#define FERRULE_NEW(code, Tag)                                                 \
  FERRULE_INSTEAD_OF("_Znam" code, void* on_new_array(std::size_t n, Tag tag), \
                     cleared(operator new[](n, tag), n))                       \
  FERRULE_INSTEAD_OF("_Znwm" code, void* on_new(std::size_t n, Tag tag),       \
                     cleared(operator new(n, tag), n))
FERRULE_NEW("St11align_val_t", std::align_val_t)
FERRULE_NEW("RKSt9nothrow_t", const std::nothrow_t&)
void* aligned(std::size_t, std::size_t) asm("aligned_alloc");
FERRULE_INSTEAD_OF("aligned_alloc", void* on_aligned(std::size_t to, std::size_t n),
                   cleared(aligned(to, n), n))
FERRULE_INSTEAD_OF("posix_memalign", int on_aligned(void** at, std::size_t to, std::size_t n),
                   (*at = on_aligned(to, n)) ? 0 : 12)  // That is ENOMEM.
#endif

// libstdc++'s `std::complex` calls the C library, whose code the compiler cannot see.
// clang-format off
#define FERRULE_IN_C(F, suffix, name) \
  FERRULE_NAMED("c" #name suffix, _Complex F c##name(_Complex F z), to_c(ferrule::name(from_c(z))))
#define FERRULE_EACH_IN_C(F, suffix)                                                         \
  FERRULE_NAMED("cabs" suffix, F cabs(_Complex F z), ferrule::abs(from_c(z)))                \
  FERRULE_NAMED("carg" suffix, F carg(_Complex F z), ferrule::arg(from_c(z)))                \
  FERRULE_NAMED("cpow" suffix, _Complex F cpow(_Complex F z, _Complex F w),                  \
                to_c(ferrule::pow(from_c(z), from_c(w))))                                    \
  FERRULE_IN_C(F, suffix, exp) FERRULE_IN_C(F, suffix, log) FERRULE_IN_C(F, suffix, sqrt)    \
  FERRULE_IN_C(F, suffix, sin) FERRULE_IN_C(F, suffix, cos) FERRULE_IN_C(F, suffix, tan)     \
  FERRULE_IN_C(F, suffix, sinh) FERRULE_IN_C(F, suffix, cosh) FERRULE_IN_C(F, suffix, tanh)  \
  FERRULE_IN_C(F, suffix, asin) FERRULE_IN_C(F, suffix, acos) FERRULE_IN_C(F, suffix, atan)  \
  FERRULE_IN_C(F, suffix, asinh) FERRULE_IN_C(F, suffix, acosh) FERRULE_IN_C(F, suffix, atanh)
// clang-format on

// Where the base is real, it raises only the real part.
#define FERRULE_POW(F, code)                                                    \
  FERRULE_INSTEAD_OF("_ZSt3powI" code "ESt7complexIT_ERKS2_RKS1_",              \
                     std::complex<F> pow(const std::complex<F>& z, const F& y), \
                     detail::like(Complex<F>(std::pow<F>(z, y)), ferrule::pow(Complex<F>(z), y)))
#if defined(_GLIBCXX_COMPLEX)
FERRULE_EACH_IN_C(float, "f")
FERRULE_EACH_IN_C(double, "")
FERRULE_POW(float, "f")
FERRULE_POW(double, "d")
#endif

// It returns `b` where `t` is one, and where the ends are equal.
#define FERRULE_LERP(F, symbol)                     \
  FERRULE_INSTEAD_OF(symbol, F lerp(F a, F b, F t), \
                     math::like(std::__lerp(a, b, t), a + t * (b - a)))
#if defined(_GLIBCXX_CMATH)
FERRULE_LERP(float, "_ZSt6__lerpIfET_S0_S0_S0_")
FERRULE_LERP(double, "_ZSt6__lerpIdET_S0_S0_S0_")
#elif defined(_LIBCPP_CMATH)
FERRULE_LERP(float, "_ZNSt3__16__lerpIfEET_S1_S1_S1_")
FERRULE_LERP(double, "_ZNSt3__16__lerpIdEET_S1_S1_S1_")
#endif

// At zero these return a constant. The start of their series has the derivatives there.
template <class F>
F series(F power, F order, F x, F sign) {
  const F square = sign * x * x / (4 * order + 4);
  const F terms = 1 + square + square * square * (order + 1) / (2 * order + 4);
  return ferrule::pow(x / 2, power) * terms * ferrule::tgamma(order - power + 1) /
         ferrule::tgamma(order + 1);
}
#define FERRULE_BESSEL(F, code)                                                                  \
  FERRULE_INSTEAD_OF(                                                                            \
      "_ZNSt8__detail22__cyl_bessel_ij_seriesI" code "EET_S1_S1_S1_j",                           \
      F bessel(F nu, F x, F sign, unsigned most),                                                \
      x ? std::__detail::__cyl_bessel_ij_series(nu, x, sign, most) : series(nu, nu, x, sign))    \
  FERRULE_INSTEAD_OF("_ZNSt8__detail12__sph_besselI" code "EET_jS1_", F bessel(unsigned n, F x), \
                     x ? std::__detail::__sph_bessel(n, x) : series<F>(n, n + 0.5, x, -1))
#if defined(_GLIBCXX_TR1_BESSEL_FUNCTION_TCC)
FERRULE_BESSEL(float, "f")
FERRULE_BESSEL(double, "d")
#endif

// In libc++ these have shortcuts on the axes, and the other functions call them.
#define FERRULE_COMPLEX(F, code, length, name)                                     \
  FERRULE_INSTEAD_OF("_ZNSt3__1" #length #name "I" code "EENS_7complexIT_EERKS3_", \
                     std::complex<F> name(const std::complex<F>& z), ferrule::name(Complex<F>(z)))
// clang-format off
#define FERRULE_EACH_COMPLEX(F, code)                                                          \
  FERRULE_COMPLEX(F, code, 3, exp) FERRULE_COMPLEX(F, code, 4, cosh)                           \
  FERRULE_COMPLEX(F, code, 4, acos) FERRULE_COMPLEX(F, code, 5, acosh)                         \
  FERRULE_COMPLEX(F, code, 5, asinh) FERRULE_COMPLEX(F, code, 5, atanh)                        \
  FERRULE_INSTEAD_OF("_ZNSt3__13absI" code "EET_RKNS_7complexIS1_EE",                          \
                     F abs(const std::complex<F>& z), ferrule::abs(Complex<F>(z)))             \
  FERRULE_INSTEAD_OF("_ZNSt3__13powI" code "EENS_7complexIT_EERKS3_S5_",                       \
                     std::complex<F> pow(const std::complex<F>& z, const std::complex<F>& w),  \
                     ferrule::pow(Complex<F>(z), Complex<F>(w)))
// clang-format on
#if defined(_LIBCPP_COMPLEX)
FERRULE_EACH_COMPLEX(float, "f")
FERRULE_EACH_COMPLEX(double, "d")
#endif

// It asks the stream's locale for a newline, by a virtual call.
#if defined(_GLIBCXX_OSTREAM)
FERRULE_INSTEAD_OF("_ZSt4endlIcSt11char_traitsIcEERSt13basic_ostreamIT_T0_ES6_",
                   std::ostream& endl(std::ostream& stream), stream.put('\n').flush())
#endif

// The distributions of <random> count a generator's bits by a ratio of logarithms in `long double`,
// which LLVM does not work out.
long double bits_of_range(long double range) asm("ferrule.bits_of_range");
long double bits_of_range(long double range) { return 64 - __builtin_clzll(range / 2); }
// NOLINTEND(bugprone-macro-parentheses,misc-definitions-in-headers)

}  // namespace ferrule::detail::reading

// libc++ sorts plain numbers in its compiled part.
#if defined(_LIBCPP___ALGORITHM_SORT_H) && _LIBCPP_VERSION >= 170000
template <class Less, class Iterator>
inline void std::__sort(Iterator first, Iterator last, Less) {
  if (last - first > 16) return std::partial_sort(first, last, last);
  std::__insertion_sort<_ClassicAlgPolicy>(first, last, __less<>());
}
#endif
