// Solvers and sampling, in ISPC.
#include "common.isph"
#include "rows.isph"

#define CHOLESKY_DIMS 12
#define GROUP 16  // The solvers' ranges count groups of so many systems, which fill whole gangs.

export void tridiagonal(IN(lower), IN(diagonal), IN(upper), IN(rhs), OUT(x), uniform int n, RANGE) {
  for (uniform int first = GROUP * begin; first < GROUP * end; first += programCount) {
    float left[LONGEST], middle[LONGEST], ratios[LONGEST], values[LONGEST], ratio = 0, value = 0;
    load_rows(lower + first * n, n, left);
    load_rows(diagonal + first * n, n, middle);
    load_rows(upper + first * n, n, ratios);
    load_rows(rhs + first * n, n, values);
    for (uniform int i = 0; i < n; ++i) {
      float scale = 1 / (middle[i] - left[i] * ratio);
      ratios[i] = ratio = ratios[i] * scale;
      values[i] = value = (values[i] - left[i] * value) * scale;
    }
    for (uniform int i = n - 2; i >= 0; --i) values[i] = value = values[i] - ratios[i] * value;
    store_rows(x + first * n, n, values);
  }
}

// The root takes the matrix's place, with reciprocals on its diagonal.
export void cholesky(IN(matrix), IN(rhs), OUT(x), RANGE) {
  const uniform int n = CHOLESKY_DIMS;
  for (uniform int first = GROUP * begin; first < GROUP * end; first += programCount) {
    const int system = first + programIndex;
    float root[CHOLESKY_DIMS][CHOLESKY_DIMS], solved[CHOLESKY_DIMS];
    load_rows(matrix + first * n * n, n * n, &root[0][0]);
#pragma unroll
    for (uniform int i = 0; i < n; ++i) {
      for (uniform int j = 0; j <= i; ++j) {
        float rest = root[i][j];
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
