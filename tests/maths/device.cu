// Every function and type in device code, beside CUDA's own 16-bit headers.

#include <ferrule/math.h>

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <complex>

using namespace ferrule;

template <class T>
FERRULE_INLINE void everything(const T x, T& y, int64_t n) {
#define UNARY(name) y += name(x);
#define BINARY(name) y += name(x, y) + name(x, 2);
  FERRULE_EACH_UNARY(UNARY)
  FERRULE_EACH_BINARY(BINARY)
  UNARY(abs)
  UNARY(rsqrt)
  UNARY(erfinv)
  UNARY(exp10)
  UNARY(isnan) UNARY(isinf) UNARY(isfinite) UNARY(signbit) BINARY(min) BINARY(max) T sine, cosine;
  sincos(x, &sine, &cosine);
  y += clamp(x, 0, 1) + lerp(x, sine, cosine) + fma(x, y, 1) + sqrt(n) + min(n, 2) + lround(x) +
       ldexp(x, 2);
  y = x > 0 ? x : 0.1f * y / n;
  const Complex<float> z = polar(2.0f, static_cast<float>(x));
  y += abs(pow(z, 2) / exp(z) + sqrt(log(z)) * tan(z) - pow(z, z) + asin(z) + atanh(z));
  y *= std::numeric_limits<half>::epsilon();
}

__global__ void kernel(float* f, double* d, half* h, bfloat16* b, __half* theirs, half2* pair) {
  everything(f[0], f[1], 3);
  everything(d[0], d[1], 3);
  everything(h[0], h[1], 3);
  everything(b[0], b[1], 3);
  h[2] = theirs[0];
  theirs[1] = __hneg(h[0]);
  pair[0] = __halves2half2(h[0], h[1]);
}

void on_the_host(float* f, half* h) {
  everything(f[0], f[1], 3);
  everything(h[0], h[1], 3);
}
