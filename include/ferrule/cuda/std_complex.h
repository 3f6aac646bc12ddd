// The arithmetic of `std::complex` in device code.
//
// nvcc turns each operation on the built-in complex types into a call of one of these functions,
// which only the host has, and drops the call in silence.

#pragma once

#if defined(__NVCC__) && defined(__CUDA_ARCH__) && defined(_GLIBCXX_COMPLEX)

#include "ferrule/math/complex.h"

// The calls appear only after nvcc has removed what seems unused.
#define FERRULE_C99 extern "C" __device__ __attribute__((used))
#define FERRULE_PARTS(F, z) ::ferrule::Complex<F>(__real__ z, __imag__ z)

#define FERRULE_GIVES_COMPLEX(F, name, params, value) \
  FERRULE_C99 __complex__ F __c99_##name params {     \
    const ::ferrule::Complex<F> parts(value);         \
    __complex__ F result{parts.real(), parts.imag()}; \
    return result;                                    \
  }
#define FERRULE_OPERATOR(F, name, op)                                                \
  FERRULE_GIVES_COMPLEX(F, complex_##F##_##name, (__complex__ F a, __complex__ F b), \
                        FERRULE_PARTS(F, a) op FERRULE_PARTS(F, b))
#define FERRULE_COMPARISON(F, name, op)                                          \
  FERRULE_C99 int __c99_complex_##F##_##name(__complex__ F a, __complex__ F b) { \
    return FERRULE_PARTS(F, a) op FERRULE_PARTS(F, b);                           \
  }
#define FERRULE_ALL(F, Other)                                                             \
  FERRULE_OPERATOR(F, add, +)                                                             \
  FERRULE_OPERATOR(F, subtract, -)                                                        \
  FERRULE_OPERATOR(F, multiply, *)                                                        \
  FERRULE_OPERATOR(F, divide, /)                                                          \
  FERRULE_COMPARISON(F, eq, ==)                                                           \
  FERRULE_COMPARISON(F, ne, !=)                                                           \
  FERRULE_GIVES_COMPLEX(F, complex_##F##_negate, (__complex__ F z), -FERRULE_PARTS(F, z)) \
  FERRULE_GIVES_COMPLEX(F, complex_##F##_conj, (__complex__ F z),                         \
                        ::ferrule::conj(FERRULE_PARTS(F, z)))                             \
  FERRULE_GIVES_COMPLEX(F, F##_to_c##F, (F x), x)                                         \
  FERRULE_GIVES_COMPLEX(F, c##Other##_to_c##F, (__complex__ Other z), FERRULE_PARTS(Other, z))

FERRULE_ALL(float, double)
FERRULE_ALL(double, float)

#undef FERRULE_ALL
#undef FERRULE_COMPARISON
#undef FERRULE_OPERATOR
#undef FERRULE_GIVES_COMPLEX
#undef FERRULE_PARTS
#undef FERRULE_C99

#endif
