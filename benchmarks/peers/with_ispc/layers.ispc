// Layers of neural networks, in ISPC.
#include "common.isph"
#include "rows.isph"

#define BLOCK 8  // Sums that stay in registers.
#define STATES 16
#define HEAD_DIMS 64

// Named, as ISPC would store an array's elements at each step.
struct Sums {
  float a, b, c, d, e, f, g, h;
};

static inline void add_products(Sums& sums, float value, IN(weights), uniform int64 stride) {
  sums.a += value * weights[0];
  sums.b += value * weights[stride];
  sums.c += value * weights[2 * stride];
  sums.d += value * weights[3 * stride];
  sums.e += value * weights[4 * stride];
  sums.f += value * weights[5 * stride];
  sums.g += value * weights[6 * stride];
  sums.h += value * weights[7 * stride];
}

static inline void unpack(const Sums& sums, float results[]) {
  results[0] = sums.a;
  results[1] = sums.b;
  results[2] = sums.c;
  results[3] = sums.d;
  results[4] = sums.e;
  results[5] = sums.f;
  results[6] = sums.g;
  results[7] = sums.h;
}

// Square images, a block of filters at a time. The range counts rows through the batch.
export void conv2d(IN(image), IN(filters), OUT(features), uniform int outputs, uniform int inputs,
                   uniform int side, RANGE) {
  const uniform int n = side - 2;
  for (uniform int first = 0; first < outputs; first += BLOCK) {
    uniform float taps[LONGEST][BLOCK];  // In the order in which they are used.
    for (uniform int u = 0; u < BLOCK; ++u)
      for (uniform int k = 0; k < 9 * inputs; ++k)
        taps[k][u] = filters[(first + u) * 9 * inputs + k];
    for (uniform int row = begin; row < end; ++row) {
      const uniform int member = row / n, i = row % n;
      foreach (j = 0 ... n) {
        Sums sums = {0, 0, 0, 0, 0, 0, 0, 0};
        for (uniform int c = 0; c < inputs; ++c) {
          const uniform float* uniform top = image + ((member * inputs + c) * side + i) * side;
          const uniform float* uniform weights = taps[9 * c];
#pragma unroll
          for (uniform int tap = 0; tap < 9; ++tap) {
            float pixel = (top + tap / 3 * side + tap % 3)[j];
            add_products(sums, pixel, weights + tap * BLOCK, 1);
          }
        }
        float results[BLOCK];
        unpack(sums, results);
        for (uniform int u = 0; u < BLOCK; ++u)
          (features + ((member * outputs + first + u) * n + i) * n)[j] = results[u];
      }
    }
  }
}

// The range counts channels.
export void selective_scan(IN(x), IN(delta), IN(a), IN(b), IN(c), OUT(y), uniform int batch,
                           uniform int length, uniform int channels, RANGE) {
  for (uniform int member = 0; member < batch; ++member) {
    foreach (channel = begin ... end) {
      float state[STATES], rates[STATES];
      for (uniform int s = 0; s < STATES; ++s) {
        state[s] = 0;
        rates[s] = a[channel * STATES + s];
      }
      for (uniform int t = member * length; t < (member + 1) * length; ++t) {
        float dt = delta[t * channels + channel];
        float input = dt * x[t * channels + channel], sum = 0;
        for (uniform int s = 0; s < STATES; ++s) {
          state[s] = exp(dt * rates[s]) * state[s] + input * b[t * STATES + s];
          sum += c[t * STATES + s] * state[s];
        }
        y[t * channels + channel] = sum;
      }
    }
  }
}

export void layer_norm(IN(x), IN(gain), IN(bias), OUT(y), uniform int n, RANGE) {
  for (uniform int row = begin; row < end; ++row) {
    const uniform float* uniform from = x + row * n;
    float sum = 0, squares = 0;
    foreach (i = 0 ... n) sum += from[i];
    uniform float mean = reduce_add(sum) / n;
    foreach (i = 0 ... n) squares += (from[i] - mean) * (from[i] - mean);
    uniform float scale = 1 / sqrt(reduce_add(squares) / n + 1e-5f);
    foreach (i = 0 ... n) y[row * n + i] = (from[i] - mean) * scale * gain[i] + bias[i];
  }
}

// A block of the products of a vector with the rows of a matrix, which has the strides given.
static inline void products(const float vector[], uniform int n, IN(matrix), uniform int64 across,
                            uniform int64 along, float results[]) {
  Sums sums = {0, 0, 0, 0, 0, 0, 0, 0};
  for (uniform int k = 0; k < n; ++k) add_products(sums, vector[k], matrix + k * along, across);
  unpack(sums, results);
}

// A query in each lane. The range counts heads, whose queries fill whole gangs.
export void attention(IN(queries), IN(keys), IN(values), OUT(mixed), uniform int n, RANGE) {
  const uniform int d = HEAD_DIMS;
  const uniform float scale = 1 / sqrt((uniform float)d);
  for (uniform int first = begin * n; first < end * n; first += programCount) {
    const uniform int head = first / n * n * d;
    float row[HEAD_DIMS], weights[LONGEST], largest = -3e38f, total = 0;
    load_rows(queries + first * d, d, row);
    for (uniform int j = 0; j < n; j += BLOCK)
      products(row, d, keys + head + j * d, d, 1, weights + j);
    for (uniform int j = 0; j < n; ++j) largest = max(largest, weights[j]);
    for (uniform int j = 0; j < n; ++j) {
      weights[j] = exp((weights[j] - largest) * scale);
      total += weights[j];
    }
    for (uniform int k = 0; k < d; k += BLOCK)
      products(weights, n, values + head + k, 1, d, row + k);
    for (uniform int k = 0; k < d; ++k) row[k] *= 1 / total;
    store_rows(mixed + first * d, d, row);
  }
}
