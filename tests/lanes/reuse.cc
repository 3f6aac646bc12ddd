// Kernels whose lanes share, keep or turn the rows and values of their inner loops.

#include <ferrule/ferrule.h>

using namespace ferrule;

template <class T>
FERRULE_KERNEL void edges(Index<"e"> e, In<T, "n,d"> x, In<T, "e"> gate, Out<T, "e"> y) {
  if (gate(e) < 0) return;
  const int64_t n = x.shape(0), from = e * e % n, to = e * 7 % n;
  T sum = 0;
  for (int64_t d = 0; d < x.shape(1); ++d) sum += x(from, d) * x(to, d);
  y(e) = sum;
}

template <class T>
FERRULE_KERNEL void powers(Team team, In<T, "n,n"> a, In<T, "n"> x, Scratch<T, "n"> next,
                           Out<T, "n"> y) {
  const int64_t n = x.size();
  team.for_each(n, [&](int64_t i) { y(i) = x(i); });
  for (int step = 0; step < 3; ++step) {
    team.for_each(n, [&](int64_t i) {
      T sum = 0;
      for (int64_t j = 0; j < n; ++j) sum += a(i, j) * y(j);
      next(i) = sum;
    });
    team.for_each(n, [&](int64_t i) { y(i) = next(i) - 8 * floor(next(i) / 8); });
  }
}

template <class T>
FERRULE_KERNEL void bags(Index<"b"> b, In<T, "n,d"> table, In<T, "b,k"> weights, Out<T, "b,d"> y) {
  for (int64_t k = 0; k < weights.shape(1); ++k) {
    const int64_t row = (b * b + k) % table.shape(0);
    for (int64_t d = 0; d < table.shape(1); ++d) y(b, d) += weights(b, k) * table(row, d);
  }
}

template <class T>
FERRULE_KERNEL void filter(Index<"n"> i, In<T, "n"> x, In<T, "a"> rates, In<T, "b"> shifts,
                           Out<T, "n"> y) {
  if (x(i) > 1) return;
  T sum = 0;
  for (int64_t a = 0; a < rates.size(); ++a) {
    for (int64_t b = 0; b < shifts.size(); ++b)
      sum += x(i) * floor(3 * stop_gradient(cos(rates(a) + T(b % 5) + shifts(b))));
  }
  y(i) = sum;
}

template <class T>
FERRULE_KERNEL void colours(Index<"h,w,a,b"> at, In<T, "h,w,a,b"> x, InOut<T, "h,w,a,b"> y) {
  const auto [i, j, a, b] = at;
  y(i, j, a, b) += T(a + 2 * b) * x(i, min(j + 1, x.shape(1) - 1), a, b) * x(i, j, 0, b);
}

template <class T>
FERRULE_KERNEL void flat(Team team, In<T, "h,w"> x, In<T, "g"> gain, Out<T, "h,w"> y) {
  const int64_t w = x.shape(1);
  team.for_each(x.size(), [&](int64_t k) {
    const int64_t i = k / w, j = k % w;
    y(i, j) = gain(i) * (i > 0 && j + 1 < w ? x(i - 1, j + 1) : x(i, j));
  });
}

template <class T>
FERRULE_KERNEL void until(In<T, "n"> x, Out<T> y) {
  T sum = 0;
  for (int64_t i = 0; i < x.size(); ++i) {
    sum += x(i) * x(i);
    if (sum > 150) break;
  }
  y = sum;
}

template <class T>
FERRULE_KERNEL void divide(In<T> a, In<T> b, Out<T> quotient, Out<T> rest) {
  if (b == 0) return;
  quotient = a / b;
  rest = a % b;
}
