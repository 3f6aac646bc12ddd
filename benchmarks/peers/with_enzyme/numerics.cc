// Solvers and sampling, for Enzyme.
#include "common.h"

template <int N>
ITEM tridiagonal(long system, In lower, In diagonal, In upper, In rhs, RESULTS) {
  float ratios[N], reduced[N], ratio = 0, value = 0, loss = 0;
  for (int i = 0; i < N; ++i) {
    long at = system * N + i;
    float scale = 1 / (diagonal[at] - lower[at] * ratio);
    ratios[i] = ratio = upper[at] * scale;
    reduced[i] = value = (rhs[at] - lower[at] * value) * scale;
  }
  value = 0;
  for (int i = N - 1; i >= 0; --i) {
    value = reduced[i] - ratios[i] * value;
    loss += EMIT(system * N + i, value);
  }
  return loss;
}

// Unrolled, so that nothing goes on a tape. The root's diagonal holds reciprocals.
template <int N>
ITEM cholesky(long system, In matrix, In rhs, RESULTS) {
  float root[N][N], x[N], loss = 0;
#pragma unroll
  for (int i = 0; i < N; ++i) {
#pragma unroll
    for (int j = 0; j <= i; ++j) {
      float rest = matrix[(system * N + i) * N + j];
#pragma unroll
      for (int k = 0; k < j; ++k) rest -= root[i][k] * root[j][k];
      root[i][j] = i == j ? 1 / sqrt(rest) : rest * root[j][j];
    }
    float rest = rhs[system * N + i];
#pragma unroll
    for (int k = 0; k < i; ++k) rest -= root[i][k] * x[k];
    x[i] = rest * root[i][i];
  }
#pragma unroll
  for (int i = N - 1; i >= 0; --i) {
    float rest = x[i];
#pragma unroll
    for (int k = i + 1; k < N; ++k) rest -= root[k][i] * x[k];
    x[i] = rest * root[i][i];
    loss += EMIT(system * N + i, x[i]);
  }
  return loss;
}

static INLINE float random_share(unsigned counter) {
  unsigned bits = counter * 0x9e3779b1u;
  bits = (bits ^ (bits >> 16)) * 0x85ebca6bu;
  bits = (bits ^ (bits >> 13)) * 0xc2b2ae35u;
  return (static_cast<float>(bits >> 9) + 0.5f) / (1 << 23);
}

static INLINE float random_normal(unsigned counter) {
  float radius = sqrt(-2 * log(random_share(2 * counter)));
  return radius * cos(6.2831853f * random_share(2 * counter + 1));
}

template <int Paths>
ITEM monte_carlo(long item, In spot, In rate, In volatility, Indices stream, RESULTS) {
  const int steps = 32;
  const long o = item / Paths;
  const unsigned first = (stream[o] * Paths + static_cast<int>(item % Paths)) * steps;
  const float dt = 1.0f / steps;
  const float drift = (rate[o] - volatility[o] * volatility[o] / 2) * dt;
  const float spread = volatility[o] * sqrt(dt);
  // Drawn ahead, so that the backward pass reads them and does not draw them again.
  float normals[steps];
  for (int step = 0; step < steps; ++step) normals[step] = random_normal(first + step);
  float price = spot[o], total = 0;
  for (float normal : normals) {
    price *= exp(drift + spread * normal);
    total += price;
  }
  return EMIT(item, exp(-rate[o]) * max(total * dt - 1, 0));
}
