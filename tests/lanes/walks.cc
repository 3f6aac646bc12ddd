// Kernels that walk through memory in other ways than along their lanes.
#include <ferrule/ferrule.h>

using namespace ferrule;

template <class T>
FERRULE_KERNEL void crosswise(Index<"n,m"> at, In<T, "m,n"> a, In<T, "n,m"> b, Out<T, "n,m"> y) {
  auto [i, j] = at;
  y(i, j) = a(j, i) * b(i, j);
}

template <class T>
FERRULE_KERNEL void some_rows(Team team, In<T, "m,n"> a, In<T, "n"> x, Out<T, "m,n"> y) {
  team.for_each(a.shape(0), [&](int64_t i) {
    if (a(i, 0) < -3) return;
    T sum = 0;
    for (int64_t j = 0; j < x.size(); ++j) y(i, j) = sum += a(i, j) * x(j);
  });
}

template <class T>
FERRULE_KERNEL void triangle(In<T, "n,n"> lower, In<T, "n"> b, Out<T, "n"> x) {
  for (int64_t i = 0; i < b.size(); ++i) {
    T rest = b(i);
    for (int64_t j = 0; j < i; ++j) rest -= lower(i, j) * x(j) / 256;
    x(i) = rest;
  }
}

/// Unlike `triangle`, it reads elements that later steps overwrite.
template <class T>
FERRULE_KERNEL void square_ahead(InOut<T, "n"> x) {
  for (int64_t i = 0; i + 1 < x.size(); ++i) x(i) = x(i + 1) * x(i + 1);
}

template <class T>
FERRULE_KERNEL void waves(In<T, "n"> c, InOut<T, "n"> u, Scratch<T, "n"> v) {
  for (int step = 0; step < 3; ++step) {
    for (int64_t i = 1; i + 1 < u.size(); ++i) v(i) += c(i) * u(i - 1) * u(i + 1) / 512;
    for (int64_t i = 0; i < u.size(); ++i) u(i) += v(i) * u(i) / 512;
  }
}

/// Its steps must take turns, and each has an array.
template <class T>
FERRULE_KERNEL void chained(Team team, In<T, "n,m"> x, Out<T, "n"> y) {
  team.for_each(y.size(), [&](int64_t i) {
    T own[128], sum = i > 0 ? y(i - 1) : 0;
    for (int64_t j = 0; j < x.shape(1); ++j) own[j] = sin(x(i, j));
    for (int64_t j = 0; j < x.shape(1); ++j) sum += sin(own[j]);
    y(i) = sum;
  });
}

template <class T>
FERRULE_KERNEL void downwards(In<T, "n"> x, Out<T, "n"> y) {
  for (int64_t i = x.size() - 2; i > 0; --i) y(i) = x(i - 1) * x(x.size() - i);
}

template <class T>
FERRULE_KERNEL void pairs(Index<"h,w/2"> at, In<T, "h,w"> x, Out<T, "h,w/2"> y) {
  auto [i, j] = at;
  y(i, j) = x(i, 2 * j) * x(i, 2 * j + 1);
}

template <class T>
FERRULE_KERNEL void offsets(Index<"h,w"> at, In<T, "h,w"> x, Out<T, "h,w"> y) {
  constexpr int kAcross[12] = {0, 0, 0, 0, -2, 0, 0, 0, 0, 1, 0, 3};
  auto [i, j] = at;
  const int64_t w = x.shape(1);
#pragma nounroll
  for (int k = 0; k < 12; ++k) y(i, j) += k * x(i, (j + kAcross[k] + w) % w);
}
