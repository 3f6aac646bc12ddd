// Loops that must vectorise, one to a line, so that the compiler's report can be matched to them.

#include <ferrule/math.h>
#if defined(WITH_HEADERS)
#include <math.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#endif

using namespace ferrule;

template <class T>
FERRULE_INLINE T kepler(T mean, T ecc) {
  T e = mean;
  for (int step = 0; step < 8; ++step) e -= (e - ecc * sin(e) - mean) / (1 - ecc * cos(e));
  return e;
}

template <class T>
FERRULE_INLINE T branches(T x, T y) {
  if (x > y) return exp(x) * sin(y);
  if (x < 0) return cos(x) + log(y);
  return tanh(y);
}

template <class T>
FERRULE_INLINE T rotation(T x, T y) {
  T sine, cosine;
  sincos(x, &sine, &cosine);
  return sine * y + cosine;
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define NAMED(line, T, value)                                                              \
  __attribute__((flatten)) void loop##line(const T* __restrict xs, const T* __restrict ys, \
                                           T* __restrict out, int64_t n) {                 \
    for (int64_t i = 0; i < n; ++i) {                                                      \
      [[maybe_unused]] const T x = xs[i], y = ys[i];                                       \
      out[i] = value;                                                                      \
    }                                                                                      \
  }
// NOLINTEND(bugprone-macro-parentheses)
#define AT(line, T, value) NAMED(line, T, value)
#define LOOP(T, ...) AT(__LINE__, T, (__VA_ARGS__))

// The test sets `REAL` to `float` and to `double`.
#if !defined(REAL)
#define REAL float
#endif

LOOP(REAL, kepler(x, y))
LOOP(REAL, branches(x, y))
LOOP(REAL, rotation(x, y))
LOOP(REAL, x > 0 ? x : expm1(x))
LOOP(REAL, exp2(x) + log2(y) + log10(x) + log1p(y))
LOOP(REAL, tan(x))
LOOP(REAL, asin(x) + acos(y) + atan(x) + atan2(x, y))
LOOP(REAL, sinh(x) + cosh(y))
LOOP(REAL, asinh(x) + acosh(y) + atanh(x))
LOOP(REAL, erf(x) + erfc(y) + erfinv(x))
LOOP(REAL, pow(x, y))
LOOP(REAL, pow(x, 3) + pow(y, -2) + pow(x, 0.5f) + pow(y, 2.2f))
LOOP(REAL, sqrt(x) + rsqrt(y) + cbrt(x) + hypot(x, y))
LOOP(REAL, floor(x) + ceil(y) + trunc(x) + round(y) + rint(x))
LOOP(REAL, min(x, y) + max(x, 0) + clamp(y, 0.0, 1.0) + fmin(x, y) + fmax(x, y))
LOOP(REAL, abs(x) + copysign(x, y) + fma(x, y, 1) + lerp(x, y, 0.25f))
LOOP(REAL, isnan(x) || isinf(y) || signbit(y) ? 0 : x)
LOOP(Complex<REAL>, x* y + conj(x) * 2)
LOOP(Complex<REAL>, x / y)
LOOP(Complex<REAL>, exp(x) * abs(y))
LOOP(half, x* y + 1)
LOOP(half, x > 0 ? x : 0.1f * exp(y))
LOOP(bfloat16, x* y + 1)
LOOP(bfloat16, max(x, 0) * 0.5)
LOOP(int32_t, clamp(abs(x), 0, y))
#if defined(WITH_HEADERS)
LOOP(REAL, x > 0 ? std::exp(x) * std::sin(y) : std::pow(x, y) * std::cos(y))
LOOP(half, kepler(x, y))
LOOP(float, expf(x) + sinf(y) * cosf(y) + fmaxf(x, y))
#endif
