// Kernels that large calls block in registers, stage, or load and add in runs.
#include <ferrule/ferrule.h>

using namespace ferrule;

template <class T>
FERRULE_KERNEL void matmul(Index<"m,n"> at, In<T, "m,k"> a, In<T, "k,n"> b, Out<T, "m,n"> c) {
  auto [i, j] = at;
  T sum = 0;
  for (int64_t k = 0; k < a.shape(1); ++k) sum += a(i, k) * b(k, j);
  c(i, j) = sum;
}

/// Leaves out the rows that `modes` gives 0, and fails for a negative one.
template <class T>
FERRULE_KERNEL void some_rows(Index<"m,n"> at, In<T, "m,k"> a, In<T, "k,n"> b,
                              In<int32_t, "m"> modes, InOut<T, "m,n"> c, Sum<T, "n"> totals) {
  auto [i, j] = at;
  require(modes(i) >= 0, "a mode must not be negative");
  T sum = 0;
  for (int64_t k = 0; k < a.shape(1); ++k) {
    if (b(k, j) != 1) sum += a(i, k) * b(k, j);
  }
  if (modes(i) > 0) c(i, j) += sum;
  totals(j) += sum;
}

template <class T>
FERRULE_KERNEL void convolve(Index<"o,h,w-2"> at, In<T, "c,h,w"> image, In<T, "o,c,3"> filters,
                             Out<T, "o,h,w-2"> features) {
  auto [o, i, j] = at;
  T sum = 0;
  for (int64_t c = 0; c < image.shape(0); ++c) {
    for (int b = 0; b < 3; ++b) sum += filters(o, c, b) * image(c, i, j + b);
  }
  features(o, i, j) = sum;
}

/// The gradient keeps each product on the tape.
template <class T>
FERRULE_KERNEL void energy(Team team, Index<"n"> j, In<T, "m,k"> a, In<T, "k,n"> b, Out<T, "n"> y) {
  y(j) = team.sum(a.shape(0), [&](int64_t i) {
    T sum = 0;
    for (int64_t k = 0; k < a.shape(1); ++k) sum += a(i, k) * b(k, j);
    return sum * sum;
  });
}

/// Only in the first step does `other` differ between points.
template <class T>
FERRULE_KERNEL void first_differs(Team team, Index<"n"> j, In<T, "m,k"> a, In<T, "k,n"> b,
                                  Out<T, "n"> y) {
  y(j) = team.sum(a.shape(0), [&](int64_t i) {
    T sum = 0, other = 0;
    for (int64_t k = 0; k < a.shape(1); ++k) {
      const T mine = b(k, j), common = a(i, k);
      sum += common * mine;
      other += i == 0 ? mine : common;
    }
    return sum * other;
  });
}

template <class T>
FERRULE_KERNEL void running(Index<"h,w"> at, In<T, "h,w,k"> x, In<T, "w,k"> gain,
                            Out<T, "h,w,k"> y) {
  auto [i, j] = at;
  T sum = 0;
  for (int64_t k = 0; k < x.shape(2); ++k) {
    sum += x(i, j, k) * gain(j, k);
    y(i, j, k) = sum;
  }
}

template <class T>
FERRULE_KERNEL void update(Index<"n"> i, In<T, "n,k"> x, InOut<T, "n,k"> state,
                           Sum<T, "n,k"> sums) {
  T sum = 0;
  for (int64_t k = 0; k < x.shape(1); ++k) {
    sum += x(i, k);
    if (x(i, k) > 0) state(i, k) += sum;
    sums(i, k) += sum;
  }
}

/// Each point has its own elements, in a row that it shares.
FERRULE_KERNEL void turned(Index<"h,w"> at, In<float, "h,w,k"> x, Sum<float, "w,h,k"> sums) {
  auto [i, j] = at;
  float sum = 0;
  for (int64_t k = 0; k < x.shape(2); ++k) sums(j, i, k) += sum += x(i, j, k);
}

/// Each point has its own elements, with those of other points between them.
FERRULE_KERNEL void twice(Index<"h,w"> at, In<float, "h,w"> x, Sum<float, "h,2,w"> sums) {
  auto [i, j] = at;
  sums(i, 0, j) += x(i, j);
  sums(i, 1, j) += x(i, j);
}

/// `own` needs no copies, and `shared` does.
template <class T>
FERRULE_KERNEL void two_sums(Index<"h,w"> at, In<T, "h,w"> x, Sum<T, "h,w"> own,
                             Sum<T, "w"> shared) {
  auto [i, j] = at;
  own(i, j) += x(i, j);
  shared(j) += x(i, j);
}

/// Takes `Count` elements in a row, from the second on and then the first.
template <class T, int Count>
FERRULE_KERNEL void pick(In<int32_t> start, In<T, "n"> table, Out<T> y) {
  T sum = 0;
  if (start >= 0) {
    for (int k = 1; k < Count; ++k) sum += T(k + 1) * table(start + k);
    sum += table(start);
  }
  y = sum;
}

/// The next element is touched only if there is one.
template <class T>
FERRULE_KERNEL void pick_to_the_end(In<int32_t> start, In<T, "n"> table, Out<T> y) {
  T sum = table(start);
  if (start + 1 < table.size()) sum += 2 * table(start + 1);
  if (start > 0) sum += 3 * table(start - 1);
  y = sum;
}

template <class T>
FERRULE_KERNEL void spread(In<int32_t> start, In<T> x, Sum<T, "n"> bins) {
  for (int k = 0; k < 3; ++k) bins(start + k) += T(k + 1) * x;
}

template <class T>
FERRULE_KERNEL void moments(In<T> x, In<T, "k"> centres, Sum<T, "k,3"> sums) {
  for (int64_t k = 0; k < centres.size(); ++k) {
    const T gap = x - centres(k);
    if (gap == 1) continue;
    sums(k, 0) += x;
    sums(k, 1) += gap;
    sums(k, 2) += gap * x;
  }
}

/// Its derivatives multiply zero by infinity where `x` is 0.
template <class T>
FERRULE_KERNEL void roots(Index<"n"> i, In<T, "n"> x, In<T, "k"> weights, Out<T, "n"> y) {
  T sum = 0;
  for (int64_t k = 0; k < weights.size(); ++k) sum += sqrt(x(i) * weights(k));
  y(i) = sum;
}
