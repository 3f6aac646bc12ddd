// The standard algorithms, on arrays whose length is known only when the kernel runs.

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>

using Row = std::array<T, 8>;

inline Row squares(const T* x, int n) {
  Row row{};
  std::transform(x, x + n, row.begin(), [&](T v) { return v * v * x[0]; });
  return row;
}

inline T weighed(const Row& row) {
  T sum = 0, weight = 0;
  for (const T each : row) sum += ++weight * each;
  return sum;
}

CASE(extremes) {
  const auto [low, high] = std::minmax_element(x, x + n);
  return *low * *high * (std::min_element(x, x + n) - x + 1) + std::clamp(x[0], T(-0.5), x[1] + 9);
}

CASE(sums) {
  Row row = squares(x, n);
  std::partial_sum(row.begin(), row.begin() + n, row.begin());
  std::adjacent_difference(x, x + n / 2, row.begin());
  return std::accumulate(x, x + n, T(1), std::multiplies<>()) + std::reduce(x, x + n) +
         std::inner_product(x, x + n, row.begin(), 0.0);
}

CASE(copies) {
  Row row = squares(x, n);
  std::fill(row.begin(), row.begin() + slot(x[1], 3), x[2]);
  std::fill_n(row.begin() + 6, slot(x[2], 3), T(0));
  std::copy(x, x + slot(x[3], 3), row.begin() + 3);
  std::copy_backward(row.begin(), row.begin() + slot(x[4], 7), row.begin() + 7);
  return weighed(row);
}

CASE(rotations) {
  Row row = squares(x, n);
  std::rotate(row.begin(), row.begin() + slot(x[1], 8), row.begin() + n);
  std::reverse(row.begin() + slot(x[2], 4), row.end());
  return weighed(row);
}

CASE(searches) {
  Row knots;
  for (int i = 0; i < n; ++i) knots[i] = i - 4 + x[i] / 8;
  const T* above = std::lower_bound(knots.data() + 1, knots.data() + n - 1, x[0]);
  const T* found = std::find_if(x, x + n - 1, [](T v) { return v > 0; });
  return (x[0] - above[-1]) / (above[0] - above[-1]) * *found;
}

CASE(partitions) {
  Row row = squares(x, n);
  std::partition(row.begin(), row.begin() + n, [](T v) { return v > T(0.2); });
  const auto end = std::remove_if(row.begin(), row.end(), [](T v) { return v < -1; });
  std::fill(end, row.end(), x[1]);
  return weighed(row);
}

CASE(median) {
  Row row = squares(x, n);
  std::nth_element(row.begin(), row.begin() + n / 2, row.begin() + n);
  return row.at(n / 2);
}

CASE(sorted_numbers) {
  Row row = squares(x, n);
  std::sort(row.begin(), row.end());
  return weighed(row);
}

CASE(sorted_structs) {
  struct Keyed {
    T key;
    int id;
  } all[8];
  for (int i = 0; i < 8; ++i) all[i] = {x[i] * x[1], i};
  std::sort(all, all + 8, [](Keyed a, Keyed b) { return a.key < b.key; });
  return all[2].key * x[all[5].id];
}
