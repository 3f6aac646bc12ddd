// The C library's `long double` functions over arrays: an independent reference with 11 spare bits.

#include <cmath>
#include <cstdint>

#include "ferrule/math/names.h"

/// By Newton's method on the logarithm of `erfc`, which is concave.
static long double inverse_erf(long double x) {
  const long double a = std::fabs(x), slope = 2 / std::sqrt(std::acos(-1.0L));
  if (!(a < 1)) return a == 1 ? x * INFINITY : NAN;
  long double y = a < 0.5 ? a / slope : std::sqrt(-std::log1p(-a));
  for (int step = 0; step < 7; ++step) {
    const long double rest = std::erfc(y);
    const long double gap = a < 0.5 ? a - std::erf(y) : std::log(rest / (1 - a)) * rest;
    y += gap / (slope * std::exp(-y * y));
  }
  return std::copysign(y, x);
}

#define DEFINE(name, value)                                                                  \
  extern "C" void name##_exact(const long double* x, const long double* y, long double* out, \
                               int64_t n) {                                                  \
    for (int64_t i = 0; i < n; ++i) out[i] = (value);                                        \
  }
#define UNARY(name) DEFINE(name, std::name(x[i]))
#define BINARY(name) DEFINE(name, std::name(x[i], y[i]))

FERRULE_EACH_UNARY(UNARY)
FERRULE_EACH_BINARY(BINARY)
UNARY(abs)
DEFINE(rsqrt, 1 / std::sqrt(x[i]))
DEFINE(erfinv, inverse_erf(x[i]))
DEFINE(min, std::isunordered(x[i], y[i]) ? NAN : std::fmin(x[i], y[i]))
DEFINE(max, std::isunordered(x[i], y[i]) ? NAN : std::fmax(x[i], y[i]))
