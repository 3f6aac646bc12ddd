// Kernels whose invocations each walk along rows of their own.

#include <ferrule/ferrule.h>

using namespace ferrule;

template <class T>
FERRULE_INLINE T total_of(In<T, "n"> x) {
  T total = 0;
  for (int64_t i = x.size() - 1; i >= 0; --i) total += x(i);
  return total;
}

/// Every role, at shared and at varying indices. `partial` is written only where `x` is odd.
template <class T>
FERRULE_KERNEL void walk(In<T, "n"> x, In<T, "2,n"> pairs, InOut<T, "n"> partial,
                         Scratch<T, "n"> sums, Out<T, "n"> picked, Out<T> total) {
  const int64_t n = x.size();
  for (int64_t i = 0; i < n; ++i) sums(i) = (i ? sums(i - 1) : T(0)) + x(i);
  for (int64_t i = 0; i < n; ++i) {
    if (int(x(i)) % 2) partial(i) += pairs(0, i) - pairs(1, i);
    picked(i) = sums(int(x(i)) % n);
  }
  total = total_of<T>(x);
}

/// Solves a system with ones beside `diagonal`.
template <class T>
FERRULE_KERNEL void thomas(In<T, "n"> diagonal, In<T, "n"> right, Scratch<T, "n"> upper,
                           Out<T, "n"> x) {
  const int64_t n = x.size();
  upper(0) = 1 / diagonal(0);
  x(0) = right(0) * upper(0);
  for (int64_t i = 1; i < n; ++i) {
    upper(i) = 1 / (diagonal(i) - upper(i - 1));
    x(i) = (right(i) - x(i - 1)) * upper(i);
  }
  for (int64_t i = n - 2; i >= 0; --i) x(i) -= upper(i) * x(i + 1);
}

template <class T>
FERRULE_KERNEL void softmax(Team team, In<T, "n"> x, Out<T, "n"> y, Out<T> largest) {
  const T top = team.max(x.size(), [&](int64_t i) { return x(i); });
  if (top < 0) {
    team.for_each(x.size(), [&](int64_t i) { y(i) = 0; });
  } else {
    const T sum = team.sum(x.size(), [&](int64_t i) { return y(i) = exp(x(i) - top); });
    team.for_each(x.size(), [&](int64_t i) { y(i) /= sum; });
  }
  team.once([&] { largest = top; });
}

/// The last column has no row in `b`, and the second term reads another point's row.
template <class T>
FERRULE_KERNEL void products(Index<"n,m+1"> at, In<T, "n,d"> a, In<T, "m,d"> b, Out<T, "n,m+1"> y) {
  auto [i, j] = at;
  T sum = 0;
  for (int64_t k = 0; k < a.shape(1); ++k) {
    if (j < b.shape(0)) sum += a(i, k) * b(j, k);
    if (j > 0) sum += b(j - 1, k);
  }
  y(i, j) = sum;
}

FERRULE_KERNEL void glance(In<float, "n"> x, Out<float> y, int steps) {
  y = 0;
  for (int i = 0; i < steps; ++i) y = y / 2 + x(i);
}
