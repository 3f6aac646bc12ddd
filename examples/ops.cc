// Four small kernels, one for each way of declaring work.

#include <ferrule/ferrule.h>

using namespace ferrule;

/// Solves Kepler's equation for the eccentric anomaly.
template <class T, int Steps = 8>
FERRULE_KERNEL void kepler(In<T> mean, In<T> ecc, Out<T> anomaly) {
  T e = mean;
  for (int step = 0; step < Steps; ++step) e -= (e - ecc * sin(e) - mean) / (1 - ecc * cos(e));
  anomaly = e;
}

/// Scales each row to a root mean square of one, then by `weight`.
template <class T>
FERRULE_KERNEL void rms_norm(Team team, In<T, "n"> x, In<T, "n"> weight, Out<T, "n"> y,
                             float eps = 1e-6f) {
  T scale = rsqrt(team.sum(x.size(), [&](int64_t i) { return x(i) * x(i); }) / x.size() + eps);
  team.for_each(x.size(), [&](int64_t i) { y(i) = x(i) * scale * weight(i); });
}

/// Adds each row into the row of `table` that its index names.
template <class T>
FERRULE_KERNEL void index_add(In<T, "d"> row, In<int32_t> index, Sum<T, "n,d"> table) {
  for (int64_t j = 0; j < row.size(); ++j) table(index, j) += row(j);
}

/// The rise from each column of a map to the next.
template <class T>
FERRULE_KERNEL void slope(Index<"h,w-1"> at, In<T, "h,w"> height, Out<T, "h,w-1"> rise) {
  auto [i, j] = at;
  rise(i, j) = height(i, j + 1) - height(i, j);
}
