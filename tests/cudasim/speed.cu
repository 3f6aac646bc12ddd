// The same elementwise work as a kernel and as a plain loop.

#include "harness.h"

__global__ void Affine(const float* x, float* y, int n) {
  const int i = flat();
  if (i < n) y[i] = 2 * x[i] + 1;
}

HANDLER(SpeedKernel) { Affine<<<(c.n + 255) / 256, 256, 0, c.stream>>>(c.in(), c.out(), c.n); }

HANDLER(SpeedLoop) {
  const float* x = c.in();
  float* y = c.out();
  const int n = c.n;
#pragma omp simd
  for (int i = 0; i < n; ++i) y[i] = 2 * x[i] + 1;
}
