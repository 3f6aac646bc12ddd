// Ordinary kernels, of which each takes another way through the CUDA mapping.
#include <ferrule/ferrule.h>

using namespace ferrule;

template <class T>
FERRULE_KERNEL void gate(In<T> x, In<T> b, Out<T> y) {
  y = x * tanh(x + b);
}

template <class T>
FERRULE_KERNEL void plain_norm(In<T, "n"> x, In<T, "n"> w, Out<T, "n"> y) {
  T squares = 0;
  for (int64_t i = 0; i < x.size(); ++i) squares += x(i) * x(i);
  const T scale = rsqrt(squares / x.size());
  for (int64_t i = 0; i < x.size(); ++i) y(i) = x(i) * scale * w(i);
}

template <class T>
FERRULE_KERNEL void team_norm(Team team, In<T, "n"> x, In<T, "n"> w, Out<T, "n"> y) {
  const T scale = rsqrt(team.sum(x.size(), [&](int64_t i) { return x(i) * x(i); }) / x.size());
  team.for_each(x.size(), [&](int64_t i) { y(i) = x(i) * scale * w(i); });
}

template <class T>
FERRULE_KERNEL void softmax(Team team, In<T, "n"> x, Out<T, "n"> y) {
  const T top = team.max(x.size(), [&](int64_t i) { return x(i); });
  team.for_each(x.size(), [&](int64_t i) { y(i) = exp(x(i) - top); });
  const T scale = x.size() / team.sum(x.size(), [&](int64_t i) { return y(i); });
  team.for_each(x.size(), [&](int64_t i) { y(i) *= scale; });
}

template <class T>
FERRULE_KERNEL void reflect(Team team, In<T, "n"> x, Scratch<T, "n"> waves, Out<T, "n"> y) {
  const int64_t n = x.size();
  team.for_each(n, [&](int64_t i) { waves(i) = sin(x(i)); });
  team.for_each(n, [&](int64_t i) { y(i) = waves(n - 1 - i) * waves(i) + x(i); });
}

template <class T>
FERRULE_KERNEL void recur(In<T, "l"> x, Out<T, "l"> y) {
  T h = 0;
  for (int64_t t = 0; t < x.size(); ++t) y(t) = h = tanh(h / 2 + x(t));
}

template <class T>
FERRULE_KERNEL void recur_down(Team team, In<T, "l,d"> x, Out<T, "l,d"> y) {
  team.for_each(x.shape(1), [&](int64_t k) {
    T h = 0;
    for (int64_t t = 0; t < x.shape(0); ++t) y(t, k) = h = tanh(h / 2 + x(t, k));
  });
}

template <class T>
FERRULE_KERNEL void blur(Index<"h-2,w-2"> at, In<T, "h,w"> u, Out<T, "h-2,w-2"> y) {
  auto [i, j] = at;
  y(i, j) = u(i, j + 1) * u(i + 2, j + 1) + sin(u(i + 1, j)) - 2 * u(i + 1, j + 2);
}

template <class T>
FERRULE_KERNEL void pull(Index<"n"> i, In<T, "n"> x, In<T, "n"> mass, Out<T, "n"> force) {
  T sum = 0;
  for (int64_t j = 0; j < x.size(); ++j) sum += mass(j) * tanh(x(j) - x(i));
  force(i) = sum / x.size();
}

template <class T>
FERRULE_KERNEL void product(Index<"m,n"> at, In<T, "m,k"> a, In<T, "k,n"> b, Out<T, "m,n"> c) {
  T sum = 0;
  for (int64_t k = 0; k < a.shape(1); ++k) sum += a(at[0], k) * b(k, at[1]);
  c(at) = sum;
}

template <class T>
FERRULE_KERNEL void rectify(Index<"m,n"> at, In<T, "m,n"> x, In<T, "3"> w, Out<T, "m,n"> y) {
  if (x(at) > 0) y(at) = sin(x(at) * w(at[0] % 3));
}

template <class T>
FERRULE_KERNEL void attend(Team team, In<T, "d"> query, In<T, "n,d"> keys, In<T, "n,d"> values,
                           Scratch<T, "n"> weights, Out<T, "d"> mixed) {
  const int64_t n = keys.shape(0), d = keys.shape(1);
  team.for_each(n, [&](int64_t j) {
    T score = 0;
    for (int64_t k = 0; k < d; ++k) score += query(k) * keys(j, k);
    weights(j) = exp(score / 8);
  });
  const T total = team.sum(n, [&](int64_t j) { return weights(j); });
  team.for_each(d, [&](int64_t k) {
    T sum = 0;
    for (int64_t j = 0; j < n; ++j) sum += weights(j) * values(j, k);
    mixed(k) = sum / total;
  });
}

/// No dim bounds the loops of these three.
template <class T>
FERRULE_KERNEL void orbit(In<T> x, In<int32_t> steps, Out<T> y) {
  y = x;
  for (int k = 0; k < steps; ++k) y = sin(y);
}

template <class T>
FERRULE_KERNEL void orbits(Team team, In<T, "n"> x, In<int32_t> steps, Out<T, "n"> y) {
  team.for_each(x.size(), [&](int64_t i) {
    T at = x(i);
    for (int k = 0; k < steps; ++k) at = sin(at);
    y(i) = at;
  });
}

template <class T>
FERRULE_KERNEL void settle(Team team, In<T, "n"> x, In<int32_t> steps, Out<T, "n"> y) {
  team.for_each(x.size(), [&](int64_t i) { y(i) = x(i); });
  for (int k = 0; k < steps; ++k) {
    const T mean = team.sum(x.size(), [&](int64_t i) { return y(i); }) / x.size();
    team.for_each(x.size(), [&](int64_t i) { y(i) = sin(y(i)) + mean * mean / 8; });
  }
}

template <class T>
FERRULE_KERNEL void orbit_between(In<T> x, Out<T> y, int64_t begin, int64_t end) {
  y = x;
  for (int64_t k = begin; k < (end & -4); ++k) y = sin(y);
}

template <class T>
FERRULE_KERNEL void shifted(Team team, In<T, "n"> x, In<T> by, Scratch<T, "n+8"> room,
                            Out<T, "n"> y) {
  const int first = by > 0 ? 5 : 0;
  team.for_each(x.size(), [&](int64_t i) { room(first + i) = x(i); });
  team.for_each(x.size(), [&](int64_t i) { y(i) = room(first + i) * by; });
}

template <class T>
FERRULE_KERNEL void flat_rows(Index<"m"> i, In<T, "m"> a, InOut<T, "4*m"> y) {
  for (int j = 1; j < 4; ++j) y(4 * i + j) += a(i) * y(4 * i + j - 1);
}

template <class T>
FERRULE_KERNEL void three_rows(In<T, "256"> x, Out<T> y) {
  T a[256], b[256], c[256];
  for (int i = 0; i < 256; ++i) a[i] = sin(x(i)), b[i] = cos(x(i)), c[i] = tanh(x(i));
  y = 0;
  for (int i = 0; i < 256; ++i) y += x(i) * a[255 - i] * b[255 - i] * c[255 - i];
}

template <class T>
FERRULE_KERNEL void scatter(Index<"n"> i, In<T, "n"> x, In<int32_t, "n"> to, Out<T, "n"> y) {
  y(to(i)) = x(i);
}
