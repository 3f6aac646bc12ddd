// Solvers and sampling, in ISPC.
#include "common.isph"

#define CHOLESKY_DIMS 12
#define INTERLEAVED 4  // Systems whose divisions overlap in scalar code.

// A system in each lane.
export void tridiagonal(IN(lower), IN(diagonal), IN(upper), IN(rhs), OUT(x), uniform int n, RANGE) {
  foreach (system = INTERLEAVED * begin ... INTERLEAVED * end) {
    float ratios[LONGEST], reduced[LONGEST], ratio = 0, value = 0;
    for (uniform int i = 0; i < n; ++i) {
      int at = system * n + i;
      float left = lower[at];
      float scale = 1 / (diagonal[at] - left * ratio);
      ratios[i] = ratio = upper[at] * scale;
      reduced[i] = value = (rhs[at] - left * value) * scale;
    }
    value = 0;
    for (uniform int i = n - 1; i >= 0; --i) {
      value = reduced[i] - ratios[i] * value;
      x[system * n + i] = value;
    }
  }
}

// With no gathers. The range counts groups of systems.
export void tridiagonal_scalar(IN(lower), IN(diagonal), IN(upper), IN(rhs), OUT(x), uniform int n,
                               RANGE) {
  for (uniform int64 group = begin; group < end; ++group) {
    uniform float ratios[LONGEST][INTERLEAVED], reduced[LONGEST][INTERLEAVED];
    uniform float ratio[INTERLEAVED], value[INTERLEAVED];
    for (uniform int u = 0; u < INTERLEAVED; ++u) ratio[u] = value[u] = 0;
    for (uniform int i = 0; i < n; ++i) {
#pragma unroll
      for (uniform int u = 0; u < INTERLEAVED; ++u) {
        uniform int64 at = (group * INTERLEAVED + u) * n + i;
        uniform float scale = 1 / (diagonal[at] - lower[at] * ratio[u]);
        ratios[i][u] = ratio[u] = upper[at] * scale;
        reduced[i][u] = value[u] = (rhs[at] - lower[at] * value[u]) * scale;
      }
    }
    for (uniform int u = 0; u < INTERLEAVED; ++u) value[u] = 0;
    for (uniform int i = n - 1; i >= 0; --i) {
#pragma unroll
      for (uniform int u = 0; u < INTERLEAVED; ++u) {
        value[u] = reduced[i][u] - ratios[i][u] * value[u];
        x[(group * INTERLEAVED + u) * n + i] = value[u];
      }
    }
  }
}

// The root's diagonal holds reciprocals.
export void cholesky(IN(matrix), IN(rhs), OUT(x), RANGE) {
  const uniform int n = CHOLESKY_DIMS;
  foreach (system = begin ... end) {
    float root[CHOLESKY_DIMS][CHOLESKY_DIMS], solved[CHOLESKY_DIMS];
#pragma unroll
    for (uniform int i = 0; i < n; ++i) {
      for (uniform int j = 0; j <= i; ++j) {
        float rest = matrix[(system * n + i) * n + j];
        for (uniform int k = 0; k < j; ++k) rest -= root[i][k] * root[j][k];
        root[i][j] = i == j ? 1 / sqrt(rest) : rest * root[j][j];
      }
      float rest = rhs[system * n + i];
      for (uniform int k = 0; k < i; ++k) rest -= root[i][k] * solved[k];
      solved[i] = rest * root[i][i];
    }
#pragma unroll
    for (uniform int i = n - 1; i >= 0; --i) {
      float rest = solved[i];
      for (uniform int k = i + 1; k < n; ++k) rest -= root[k][i] * solved[k];
      x[system * n + i] = solved[i] = rest * root[i][i];
    }
  }
}

static inline float random_share(unsigned int counter) {
  unsigned int bits = counter * 0x9e3779b1u;
  bits = (bits ^ (bits >> 16)) * 0x85ebca6bu;
  bits = (bits ^ (bits >> 13)) * 0xc2b2ae35u;
  return ((int)(bits >> 9) + 0.5f) * (1.0f / (1 << 23));
}

static inline float random_normal(unsigned int counter) {
  float radius = sqrt(-2 * log(random_share(2 * counter)));
  return radius * cos(6.2831853f * random_share(2 * counter + 1));
}

// The range counts paths.
export void monte_carlo(IN(spot), IN(rate), IN(volatility), INDICES(stream), OUT(payoff),
                        uniform int options, uniform int paths, RANGE) {
  const uniform int steps = 32;
  const uniform float dt = 1.0f / steps;
  for (uniform int o = 0; o < options; ++o) {
    uniform float drift = (rate[o] - volatility[o] * volatility[o] / 2) * dt;
    uniform float spread = volatility[o] * sqrt(dt), discount = exp(-rate[o]);
    foreach (path = begin ... end) {
      unsigned int first = (stream[o] * paths + path) * steps;
      float price = spot[o], total = 0;
      for (uniform int step = 0; step < steps; ++step) {
        price *= exp(drift + spread * random_normal(first + step));
        total += price;
      }
      payoff[o * paths + path] = discount * max(total * dt - 1, 0.0f);
    }
  }
}
