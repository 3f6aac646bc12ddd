// Layers of neural networks, as a reader of the guide would write them.
// Do not reshape them to suit the tool: what it makes of ordinary code is what is measured.
#include <ferrule/ferrule.h>

using namespace ferrule;

/// A 3x3 convolution from `c` channels to `o`, with no padding.
template <class T>
FERRULE_KERNEL void conv2d(Index<"o,h-2,w-2"> at, In<T, "c,h,w"> image, In<T, "o,c,3,3"> filters,
                           Out<T, "o,h-2,w-2"> features) {
  auto [o, i, j] = at;
  T sum = 0;
  for (int64_t c = 0; c < image.shape(0); ++c) {
    for (int a = 0; a < 3; ++a) {
      for (int b = 0; b < 3; ++b) sum += filters(o, c, a, b) * image(c, i + a, j + b);
    }
  }
  features(o, i, j) = sum;
}

/// A state-space layer of `d` channels with `n` states each, whose steps depend on the input.
template <class T>
FERRULE_KERNEL void selective_scan(Index<"d"> channel, In<T, "l,d"> x, In<T, "l,d"> delta,
                                   In<T, "d,n"> a, In<T, "l,n"> b, In<T, "l,n"> c,
                                   Scratch<T, "n"> state, Out<T, "l,d"> y) {
  for (int64_t s = 0; s < state.size(); ++s) state(s) = 0;
  for (int64_t t = 0; t < x.shape(0); ++t) {
    T dt = delta(t, channel), input = dt * x(t, channel), sum = 0;
    for (int64_t s = 0; s < state.size(); ++s) {
      state(s) = exp(dt * a(channel, s)) * state(s) + input * b(t, s);
      sum += c(t, s) * state(s);
    }
    y(t, channel) = sum;
  }
}

/// Gives a row a mean of 0 and a variance of 1, then a gain and a bias.
template <class T>
FERRULE_KERNEL void layer_norm(Team team, In<T, "n"> x, In<T, "n"> gain, In<T, "n"> bias,
                               Out<T, "n"> y, float eps = 1e-5f) {
  const int64_t n = x.size();
  T mean = team.sum(n, [&](int64_t i) { return x(i); }) / n;
  T variance = team.sum(n, [&](int64_t i) { return (x(i) - mean) * (x(i) - mean); }) / n;
  T scale = rsqrt(variance + eps);
  team.for_each(n, [&](int64_t i) { y(i) = (x(i) - mean) * scale * gain(i) + bias(i); });
}

/// Scaled dot-product attention, with a team for each query.
template <class T>
FERRULE_KERNEL void attention(Team team, Index<"m"> i, In<T, "m,d"> queries, In<T, "n,d"> keys,
                              In<T, "n,d"> values, Scratch<T, "n"> weights, Out<T, "m,d"> mixed) {
  const int64_t n = keys.shape(0), d = keys.shape(1);
  const T scale = rsqrt(T(d));
  team.for_each(n, [&](int64_t j) {
    T score = 0;
    for (int64_t k = 0; k < d; ++k) score += queries(i, k) * keys(j, k);
    weights(j) = score * scale;
  });
  T largest = team.max(n, [&](int64_t j) { return weights(j); });
  team.for_each(n, [&](int64_t j) { weights(j) = exp(weights(j) - largest); });
  T total = team.sum(n, [&](int64_t j) { return weights(j); });
  team.for_each(d, [&](int64_t k) {
    T sum = 0;
    for (int64_t j = 0; j < n; ++j) sum += weights(j) * values(j, k);
    mixed(i, k) = sum / total;
  });
}
