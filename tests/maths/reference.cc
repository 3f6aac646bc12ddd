// The C library's `long double` functions over arrays: an independent reference with 11 spare bits.

#include <cmath>
#include <cstdint>

#include "ferrule/math/names.h"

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
DEFINE(min, std::isunordered(x[i], y[i]) ? NAN : std::fmin(x[i], y[i]))
DEFINE(max, std::isunordered(x[i], y[i]) ? NAN : std::fmax(x[i], y[i]))
