// Layers of neural networks, in ISPC.
#include "common.isph"

#define BLOCK 8  // Sums that stay in registers.
#define STATES 16
#define HEAD_DIMS 64

// Square images, a block of filters at a time. The range counts rows through the batch.
export void conv2d(IN(image), IN(filters), OUT(features), uniform int outputs, uniform int inputs,
                   uniform int side, RANGE) {
  const uniform int64 n = side - 2;
  for (uniform int row = begin; row < end; ++row) {
    const uniform int member = row / n, i = row % n;
    for (uniform int first = 0; first < outputs; first += BLOCK) {
      foreach (j = 0 ... side - 2) {
        float sums[BLOCK];
        for (uniform int u = 0; u < BLOCK; ++u) sums[u] = 0;
        for (uniform int c = 0; c < inputs; ++c) {
          const uniform float* uniform top = image + ((member * inputs + c) * side + i) * side;
          const uniform float* uniform taps = filters + (first * inputs + c) * 9;
#pragma unroll
          for (uniform int tap = 0; tap < 9; ++tap) {
            float pixel = (top + tap / 3 * side + tap % 3)[j];
            for (uniform int u = 0; u < BLOCK; ++u) sums[u] += (taps + u * inputs * 9)[tap] * pixel;
          }
        }
        for (uniform int u = 0; u < BLOCK; ++u)
          (features + ((member * outputs + first + u) * n + i) * n)[j] = sums[u];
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

// A query in each lane, and a block of keys or of dims at a time. The range counts queries.
export void attention(IN(queries), IN(keys), IN(values), OUT(mixed), uniform int heads,
                      uniform int n, RANGE) {
  const uniform int d = HEAD_DIMS;
  const uniform float scale = 1 / sqrt((uniform float)d);
  for (uniform int head = 0; head < heads; ++head) {
    foreach (i = head * n + begin ... head * n + end) {
      float query[HEAD_DIMS], weights[LONGEST], sums[BLOCK], largest = -3e38f, total = 0;
      for (uniform int k = 0; k < d; ++k) query[k] = queries[i * d + k] * scale;
      for (uniform int j = 0; j < n; j += BLOCK) {
        const uniform float* uniform key = keys + (head * n + j) * d;
        for (uniform int u = 0; u < BLOCK; ++u) sums[u] = 0;
        for (uniform int k = 0; k < d; ++k)
          for (uniform int u = 0; u < BLOCK; ++u) sums[u] += query[k] * (key + u * d)[k];
        for (uniform int u = 0; u < BLOCK; ++u) {
          weights[j + u] = sums[u];
          largest = max(largest, sums[u]);
        }
      }
      for (uniform int j = 0; j < n; ++j) {
        weights[j] = exp(weights[j] - largest);
        total += weights[j];
      }
      for (uniform int k = 0; k < d; k += BLOCK) {
        const uniform float* uniform value = values + head * n * d + k;
        for (uniform int u = 0; u < BLOCK; ++u) sums[u] = 0;
        for (uniform int j = 0; j < n; ++j)
          for (uniform int u = 0; u < BLOCK; ++u) sums[u] += weights[j] * (value + j * d)[u];
        for (uniform int u = 0; u < BLOCK; ++u) mixed[i * d + k + u] = sums[u] * (1 / total);
      }
    }
  }
}
