// Kernels that read back or overwrite their results. Each has a twin in test_results.py.

#include <ferrule/ferrule.h>

#include <algorithm>

using namespace ferrule;

template <class T>
FERRULE_KERNEL void rows(Index<"h"> i, In<T, "h,w"> x, Out<T, "h,w"> y) {
  y(i, 0) = x(i, 0);
  for (int64_t j = 1; j < x.shape(1); ++j) y(i, j) = sin(y(i, j - 1)) * x(i, j);
}

template <class T>
FERRULE_KERNEL void row_pointers(Index<"h"> i, In<T, "h,w"> x, InOut<T, "h,w"> y) {
  T* const first = y.data() + i * y.shape(1);
  T* const last = first + y.shape(1);
  std::reverse(first, last);
  for (T* at = first; at != last; ++at) *at *= *at * x(i, at - first);
}

template <class T>
FERRULE_KERNEL void mirrored(Index<"n/2"> i, In<T, "n"> x, InOut<T, "n"> y) {
  const int64_t other = y.size() - 1 - i;
  y(i) *= y(other) * x(i);
  y(other) = sin(y(i)) + y(other) * x(other);
}

/// Segments are empty, or have one element or two, and none has the last element.
template <class T>
FERRULE_KERNEL void segments(Index<"m"> i, In<T, "n"> x, InOut<T, "n"> y, In<int32_t, "m"> start,
                             In<int32_t, "m"> end) {
  for (int k = start(i); k < end(i); ++k) y(k) *= x(k);
  for (int k = start(i); k < end(i); ++k) y(k) = sin(y(k));
}

template <class T>
FERRULE_KERNEL void scattered(Index<"n/2"> i, In<T, "n"> x, Out<T, "n"> y, In<int32_t, "n"> order) {
  for (int k = 0; k < 2; ++k) y(order(2 * i + k)) = x(2 * i + k);
  y(order(2 * i)) *= sin(y(order(2 * i + 1)));
}

template <class T>
FERRULE_KERNEL void shifted(Index<"h,w"> at, In<T, "h,w"> x, InOut<T, "h,w"> y) {
  const auto [i, j] = at;
  if (x(at) < 0) return;
  const int64_t k = (j + 1) % y.shape(1);
  y(i, k) *= x(at);
  if (y(i, k) > 0) y(i, k) *= y(i, k);
}

template <class T>
FERRULE_KERNEL void complex_pairs(Index<"n/2"> i, In<T, "n"> x, InOut<Complex<T>, "n"> y) {
  y(2 * i) *= y(2 * i + 1) * x(i);
  y(2 * i + 1) = conj(y(2 * i)) * y(2 * i + 1);
}

template <class T>
void add_up(In<T, "n"> x, Out<T, "n"> y, Sum<T, "n"> total, int first, int last) {
  if (last - first == 1) {
    y(first) = x(first) * x(first);
    total(first) += x(first) * x(0);
    return;
  }
  const int middle = (first + last) / 2;
  add_up<T>(x, y, total, first, middle);
  add_up<T>(x, y, total, middle, last);
  for (int i = middle; i < last; ++i) y(i) += y(middle - 1);
}

template <class T>
FERRULE_KERNEL void recursive(In<T, "n"> x, Out<T, "n"> y, Sum<T, "n"> total) {
  add_up<T>(x, y, total, 0, x.size());
}
