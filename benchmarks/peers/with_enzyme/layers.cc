// Layers of neural networks, for Enzyme.
#include "common.h"

constexpr int parts = 16;

/// The sum of `term(i)`, in parts that fill vectors.
template <int N, class Term>
static INLINE float sum_of(Term term) {
  float sums[parts] = {}, total = 0;
  for (int i = 0; i < N; i += parts) {
    for (int k = 0; k < parts; ++k) sums[k] += term(i + k);
  }
  for (float sum : sums) total += sum;
  return total;
}

// An item is a row of one feature of a square image.
template <long Outputs, long Inputs, long Side>
ITEM conv2d(long row, In image, In filters, RESULTS) {
  constexpr long n = Side - 2;
  const long member = row / n / Outputs, o = row / n % Outputs, i = row % n;
  float sums[n] = {}, loss = 0;
  for (long c = 0; c < Inputs; ++c) {
    for (long tap = 0; tap < 9; ++tap) {
      const float* line = image + ((member * Inputs + c) * Side + i + tap / 3) * Side + tap % 3;
      const float weight = filters[(o * Inputs + c) * 9 + tap];
      for (long j = 0; j < n; ++j) sums[j] += weight * line[j];
    }
  }
  for (long j = 0; j < n; ++j) loss += EMIT(row * n + j, sums[j]);
  return loss;
}

// An item is a channel of one sequence.
template <long Length, long Channels, long States>
ITEM selective_scan(long item, In x, In delta, In a, In b, In c, RESULTS) {
  const long first = item / Channels * Length, channel = item % Channels;
  float state[States] = {}, loss = 0;
  for (long t = first; t < first + Length; ++t) {
    const long at = t * Channels + channel;
    float dt = delta[at], input = dt * x[at], sum = 0;
    for (long s = 0; s < States; ++s) {
      state[s] = exp(dt * a[channel * States + s]) * state[s] + input * b[t * States + s];
      sum += c[t * States + s] * state[s];
    }
    loss += EMIT(at, sum);
  }
  return loss;
}

template <int N>
ITEM layer_norm(long row, In x, In gain, In bias, RESULTS) {
  const float* from = x + row * N;
  float mean = sum_of<N>([&](int i) { return from[i]; }) / N;
  float variance = sum_of<N>([&](int i) { return (from[i] - mean) * (from[i] - mean); }) / N;
  float scale = 1 / sqrt(variance + 1e-5f), loss = 0;
  for (int i = 0; i < N; ++i)
    loss += EMIT(row * N + i, (from[i] - mean) * scale * gain[i] + bias[i]);
  return loss;
}

template <long N, long D>
ITEM attention(long query, In queries, In keys, In values, RESULTS) {
  const long first = query / N * N;
  float weights[N], sums[D] = {}, largest = -3e38f, total = 0, loss = 0;
  for (long j = 0; j < N; ++j) {
    float score =
        sum_of<D>([&](int k) { return queries[query * D + k] * keys[(first + j) * D + k]; });
    weights[j] = score / sqrt(D);
    largest = max(largest, weights[j]);
  }
  for (long j = 0; j < N; ++j) {
    float weight = exp(weights[j] - largest);
    total += weight;
    for (long k = 0; k < D; ++k) sums[k] += weight * values[(first + j) * D + k];
  }
  for (long k = 0; k < D; ++k) loss += EMIT(query * D + k, sums[k] / total);
  return loss;
}
