// The float functions of <math.h>, listed once for every header that does something for each.

#ifndef FERRULE_MATH_NAMES_H_
#define FERRULE_MATH_NAMES_H_

// clang-format off

/// Functions that Ferrule computes itself on the host.
#define FERRULE_OWN_UNARY(X)                                                  \
  X(sin) X(cos) X(tan) X(asin) X(acos) X(atan)                                \
  X(sinh) X(cosh) X(tanh) X(asinh) X(acosh) X(atanh)                          \
  X(exp) X(exp2) X(expm1) X(log) X(log2) X(log10) X(log1p)                    \
  X(cbrt) X(erf) X(erfc) X(floor) X(ceil) X(trunc) X(round)
#define FERRULE_OWN_BINARY(X) X(pow) X(atan2) X(hypot) X(fmin) X(fmax) X(fdim)

/// Functions that are one instruction, whoever names them.
#define FERRULE_NATIVE_UNARY(X) X(sqrt) X(fabs) X(rint)
#define FERRULE_NATIVE_BINARY(X) X(copysign)

/// Functions that are left to the C library, one value at a time.
#define FERRULE_LIBM_UNARY(X) X(lgamma) X(tgamma) X(logb) X(nearbyint)
#define FERRULE_LIBM_BINARY(X) X(fmod) X(remainder) X(nextafter)

#define FERRULE_EACH_UNARY(X) FERRULE_OWN_UNARY(X) FERRULE_NATIVE_UNARY(X) FERRULE_LIBM_UNARY(X)
#define FERRULE_EACH_BINARY(X) FERRULE_OWN_BINARY(X) FERRULE_NATIVE_BINARY(X) FERRULE_LIBM_BINARY(X)

// clang-format on

#endif  // FERRULE_MATH_NAMES_H_
