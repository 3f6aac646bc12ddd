// The float functions of <math.h>, listed once for every header that does something for each.

#pragma once

// Ferrule's algorithms need a fused multiply-add in hardware. nvcc has maths of its own.
// The compiler reads each function as one call.
#if !defined(__NVCC__) && !defined(FERRULE_READING) && \
    (defined(__FMA__) || defined(__ARM_FEATURE_FMA) || defined(__FP_FAST_FMA))
#define FERRULE_OWN_MATH
#endif

// clang-format off

/// Functions that Ferrule computes itself, where it can.
#define FERRULE_OWN_UNARY(X)                                       \
  X(asin) X(acos) X(atan)                                          \
  X(sinh) X(cosh) X(tanh) X(asinh) X(acosh) X(atanh)               \
  X(exp) X(exp2) X(expm1) X(log) X(log2) X(log10) X(log1p)         \
  X(cbrt) X(erf) X(erfc) X(round)
#define FERRULE_OWN_BINARY(X) X(atan2) X(hypot) X(fmod) X(fmin) X(fmax) X(fdim)
#define FERRULE_PERIODIC(X) X(sin) X(cos) X(tan)

/// Functions that are an instruction or two, whoever names them.
#define FERRULE_NATIVE_UNARY(X) X(sqrt) X(fabs) X(floor) X(ceil) X(trunc) X(rint) X(nearbyint)
#define FERRULE_NATIVE_BINARY(X) X(copysign)

/// Functions that are left to the C library, one value at a time.
#define FERRULE_LIBM_UNARY(X) X(lgamma) X(tgamma) X(logb)
#define FERRULE_LIBM_BINARY(X) X(remainder) X(nextafter)

#define FERRULE_EACH_UNARY(X) \
  FERRULE_OWN_UNARY(X) FERRULE_PERIODIC(X) FERRULE_NATIVE_UNARY(X) FERRULE_LIBM_UNARY(X)
#define FERRULE_EACH_BINARY(X) \
  X(pow) FERRULE_OWN_BINARY(X) FERRULE_NATIVE_BINARY(X) FERRULE_LIBM_BINARY(X)

// clang-format on
