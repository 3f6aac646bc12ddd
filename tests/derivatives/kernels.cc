// Kernels to differentiate. Each has a twin in derivative_cases.py, or is named by a test.

#include <ferrule/ferrule.h>

#include <limits>

using namespace ferrule;

template <class T, int Steps = 8>
FERRULE_KERNEL void kepler(In<T> mean, In<T> ecc, Out<T> anomaly) {
  T e = mean;
  for (int step = 0; step < Steps; ++step) e -= (e - ecc * sin(e) - mean) / (1 - ecc * cos(e));
  anomaly = e;
}

template <class T>
FERRULE_KERNEL void rms_norm(Team team, In<T, "n"> x, In<T, "n"> weight, Out<T, "n"> y,
                             float eps = 0.25f) {
  T scale = rsqrt(team.sum(x.size(), [&](int64_t i) { return x(i) * x(i); }) / x.size() + eps);
  team.for_each(x.size(), [&](int64_t i) { y(i) = x(i) * scale * weight(i); });
}

template <class T>
FERRULE_KERNEL void index_add(In<T, "d"> row, In<int32_t> index, Sum<T, "n,d"> table) {
  for (int64_t j = 0; j < row.size(); ++j) table(index, j) += row(j);
}

/// A loop that exits on data, an integer result, a static T, and literals of every kind.
template <class T>
FERRULE_KERNEL void halve(In<T> x, In<T> y, Out<T> rest, Out<int32_t> count, Out<T> root,
                          T limit = 0.3) {
  constexpr T kHalf = 0.5;
  rest = x;
  for (count = 0; abs(rest) > limit + std::numeric_limits<T>::epsilon(); ++count) rest *= kHalf;
  root = y > 0 ? sqrt(y) * x : 0;
  root += max(x, 0.0) + (x < 0.5f ? 2 * x : 1.0);
}

template <class T>
struct Pair {
  T first, second;
};

FERRULE_INLINE auto ends(auto x) { return x(0) * x[x.size() - 1]; }

template <class T>
FERRULE_INLINE Pair<T> moments(const T* values, int64_t count) {
  Pair<T> sums{0, 0};
  for (int64_t i = 0; i < count; ++i)
    sums = {sums.first + values[i], sums.second + values[i] * values[i]};
  return sums;
}

/// Scratch, a tile, local arrays, structs, pointers, helpers, and an Out that is read back.
template <class T>
FERRULE_KERNEL void memory(Team team, In<T, "n"> x, Scratch<T, "n"> squares, Out<T, "n"> y,
                           Out<T> total) {
  const auto tile = team.tile<T, 2>();
  team.for_each(2, [&](int64_t i) { tile(i) = sin(x(i)); });
  team.for_each(x.size(), [&](int64_t i) {
    squares(i) = x(i) * x(i);
    y(i) = tile(1);
  });
  team.for_each(x.size(), [&](int64_t i) { y(i) *= squares(x.size() - 1 - i); });
  const Pair<T> sums = moments(x.data(), x.size());
  const T local[3] = {sums.first, sums.second, ends(y)};
  team.once([&] { total = local[0] * local[1] + local[2] + tile(0); });
}

/// An InOut that is read after it was written, and an integer one.
template <class T>
FERRULE_KERNEL void running(InOut<T, "n"> x, In<T> rate, InOut<int32_t> calls) {
  for (int64_t i = 1; i < x.size(); ++i) x(i) += rate * sin(x(i - 1));
  ++calls;
}

/// Points write the odd elements of an InOut, and share the even ones.
template <class T>
FERRULE_KERNEL void relax(Index<"(n-1)/2"> at, InOut<T, "n"> x) {
  const int64_t i = 2 * at + 1;
  x(i) = x(i - 1) * x(i + 1) + sin(x(i));
  x(i) *= x(i);
}

/// A stencil whose loads depend on the point.
template <class T>
FERRULE_KERNEL void diffuse(Index<"h,w"> at, In<T, "h,w"> u, In<T> rate, Out<T, "h,w"> next) {
  const auto [i, j] = at;
  T around = i > 0 ? u(i - 1, j) : 0;
  if (i + 1 < u.shape(0)) around += u(i + 1, j);
  around += u(i, max(j - 1, 0)) + u(i, min(j + 1, u.shape(1) - 1));
  next(i, j) = u(i, j) + rate * around * u(i, j);
}

/// Points gather from a shared table, and add to scalar and array sums.
template <class T>
FERRULE_KERNEL void lookup(Index<"m"> at, In<T, "v,d"> table, In<int32_t, "m"> index,
                           In<T, "m"> gain, Out<T, "m,d"> rows, Sum<T> total) {
  require(index(at) >= 0, "an index is negative");
  const T factor = gain(at);
  for (int64_t j = 0; j < table.shape(1); ++j) {
    const T entry = table(index(at), j);
    rows(at, j) = factor * entry;
    total -= entry * entry;
  }
}

/// Four reductions, of which the later ones use the earlier.
template <class T>
FERRULE_KERNEL void softmax(Team team, In<T, "n"> x, In<T> heat, Out<T, "n"> y, Out<T> spread) {
  const int64_t n = x.size();
  const T top = team.max(n, [&](int64_t i) { return x(i) * heat; });
  const T sum = team.sum(n, [&](int64_t i) { return exp(x(i) * heat - top); });
  const T low = team.min(n, [&](int64_t i) { return x(i) / sum; });
  const auto positive = team.sum(n, [&](int64_t i) { return x(i) > 0; });
  team.for_each(n, [&](int64_t i) { y(i) = exp(x(i) * heat - top) / sum; });
  team.once([&] { spread = (top - low) * positive; });
}

/// Short arrays of fixed length, which are written more than once.
template <class T>
FERRULE_KERNEL void kick(In<T, "3"> position, InOut<T, "3"> velocity, Sum<T, "2"> energy) {
  T square = 0;
  for (int k = 0; k < 3; ++k) square += position(k) * position(k);
  for (int k = 0; k < 3; ++k) velocity(k) -= position(k) * pow(square, -1.5);
  for (int k = 0; k < 3; ++k) energy(1) += velocity(k) * velocity(k) / 2;
  energy(0) -= rsqrt(square);
}

/// A float that becomes an integer without a cast, and the address of an element.
template <class T>
FERRULE_KERNEL void interpolate(In<T> x, In<T, "n"> knots, Out<T> y) {
  const int cell = floor(x);
  const T* const near = &knots(cell);
  y = lerp(near[0], near[1], x - cell);
}

/// Some elements are written twice, so only the last value counts.
template <class T>
FERRULE_KERNEL void censor(In<T, "n"> x, In<T, "n"> w, Out<T, "n"> y) {
  for (int64_t i = 0; i < x.size(); ++i) {
    y(i) = x(i) * w(i);
    if (x(i) > 2) y(i) = sin(w(i));
  }
}

/// A sum in a plain loop.
template <class T>
FERRULE_KERNEL void product(Index<"m,n"> at, In<T, "m,k"> a, In<T, "k,n"> b, Out<T, "m,n"> c) {
  const auto [i, j] = at;
  T sum = 0;
  for (int64_t l = 0; l < a.shape(1); ++l) sum += a(i, l) * b(l, j);
  c(i, j) = sum;
}

template <class T, class U, class I>
FERRULE_KERNEL void mixed(In<T> x, In<U> y, In<I> times, In<float> gain, Out<T> narrow, Out<U> wide,
                          Out<float> rounded) {
  narrow = x * y * gain;
  wide = x * sqrt(y) * times;
  rounded = static_cast<float>(x);
}

FERRULE_KERNEL void concrete(In<float> x, Out<float> y) { y = 2 * x; }

template <class T>
FERRULE_KERNEL void rotate(In<Complex<T>> z, Out<Complex<T>> w) {
  w = z * z;
}

template <class T>
FERRULE_KERNEL void leaky(In<T> x, Out<T> y) {
  const double wide = x;
  y = wide * wide;
}

template <class T>
FERRULE_FUNCTION void on_host(In<T> x, Out<T> y) {
  y = 2 * x;
}
