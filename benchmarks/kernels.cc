// Kernels of other shapes than the examples', to keep the tuning general.

#include <ferrule/ferrule.h>

using namespace ferrule;

template <class T>
FERRULE_KERNEL void add(In<T> a, In<T> b, Out<T> sum) {
  sum = a + b;
}

/// The steps that a point takes to leave the Mandelbrot set's disc.
template <class T>
FERRULE_KERNEL void escape(In<T> re, In<T> im, Out<int32_t> steps, int limit = 256) {
  T x = 0, y = 0;
  int count = 0;
  for (; count < limit && x * x + y * y <= 4; ++count) {
    T next = x * x - y * y + re;
    y = 2 * x * y + im;
    x = next;
  }
  steps = count;
}

template <class T>
FERRULE_KERNEL void softmax(Team team, In<T, "n"> x, Out<T, "n"> y) {
  T top = team.max(x.size(), [&](int64_t i) { return x(i); });
  team.for_each(x.size(), [&](int64_t i) { y(i) = exp(x(i) - top); });
  T scale = 1 / team.sum(x.size(), [&](int64_t i) { return y(i); });
  team.for_each(x.size(), [&](int64_t i) { y(i) *= scale; });
}

template <class T>
FERRULE_KERNEL void laplace(Index<"h-2,w-2"> at, In<T, "h,w"> field, Out<T, "h-2,w-2"> curvature) {
  auto [i, j] = at;
  curvature(i, j) = field(i, j + 1) + field(i + 2, j + 1) + field(i + 1, j) + field(i + 1, j + 2) -
                    4 * field(i + 1, j + 1);
}

/// The length of each row, which it reaches through a pointer.
FERRULE_KERNEL void lengths(Index<"n"> i, In<float, "n,d"> x, Out<float, "n"> length) {
  const float* row = &x(i, 0);
  float squared = 0;
  for (int64_t k = 0; k < x.shape(1); ++k) squared += row[k] * row[k];
  length(i) = sqrt(squared);
}
