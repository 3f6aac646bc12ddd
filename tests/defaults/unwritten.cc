// Kernels that leave elements unwritten, and ones that only seem to.
#include <ferrule/ferrule.h>

#include <algorithm>

using namespace ferrule;

using Row = In<float, "n">;
using Table = In<float, "h,w">;

FERRULE_KERNEL void border(Index<"n"> i, Row x, Out<float, "n"> y) {
  if (i > 0 && i < x.size() - 1) y(i) = x(i - 1) * x(i + 1);
}

FERRULE_KERNEL void spread(Index<"n"> i, Row x, Out<float, "2*n"> y) { y(2 * i) += x(i) * x(i); }

FERRULE_KERNEL void all_but_last(Row x, Out<float, "n"> y) {
  for (int i = 0; i + 1 < x.size(); ++i) y(i) = x(i) * x(i);
}

FERRULE_KERNEL void until_negative(Row x, Out<float, "n"> y) {
  for (int i = 0; i < x.size() && x(i) >= 0; ++i) y(i) = x(i) * x(i);
}

FERRULE_KERNEL void lower(Index<"n"> i, Row x, Out<float, "n,n"> y) {
  for (int j = 0; j <= i; ++j) y(i, j) += x(i) * x(j);
}

FERRULE_KERNEL void one_ahead(Row x, Scratch<float, "n"> work, Out<float, "n"> y) {
  for (int i = 0; i < x.size(); ++i) {
    work(i) = x(i);
    y(i) = x(i) * (work(i / 2) + work(x.size() - 1 - i));
  }
}

FERRULE_KERNEL void fresh_tiles(Team team, Row x, Out<float, "n"> y) {
  for (int64_t round = 0; round < x.size(); ++round) {
    auto part = team.tile<float, 64>();
    team.for_each(2, [&](int64_t i) { part((round + i) % 64) += x(round); });
    const float sum = team.sum(64, [&](int64_t i) { return part(i); });
    team.once([&] { y(round) = sum * sum; });
  }
}

// Each of the rest writes all that it reads or returns.

FERRULE_KERNEL void either(Index<"h,w"> at, Table x, Out<float, "w,h"> y) {
  auto [i, j] = at;
  if (x(at) < 0 || j == 0) {
    y(j, i) = 0;
    return;
  }
  y(j, i) = sqrt(x(i, j - 1));
}

FERRULE_KERNEL void scan(Table x, Out<float, "h,w"> y) {
  const int h = static_cast<int>(x.shape(0)), w = static_cast<int>(x.shape(1));
  for (int j = 0; j < w; ++j) y(0, j) = x(0, j);
  for (int i = 1; i < h; ++i) {
    for (int j = 0; j < w; ++j) y(i, j) = y(i - 1, j) + x(i, j);
  }
}

FERRULE_KERNEL void there_and_back(Row x, Scratch<float, "n"> work, Out<float, "n"> y) {
  const int64_t n = x.size();
  work(0) = x(0);
  for (int64_t i = 1; i < n; ++i) work(i) = x(i) / (2 + work(i - 1));
  y(n - 1) = work(n - 1);
  for (int64_t i = n - 2; i >= 0; --i) y(i) = work(i) * y(i + 1);
}

FERRULE_KERNEL void rows(Team team, Index<"h"> i, Table x, Out<float, "h,w"> y,
                         Out<float, "h,3"> z) {
  team.for_each(x.shape(1), [&](int64_t j) { y(i, j) = exp(x(i, j)); });
  const float sum = team.sum(x.shape(1), [&](int64_t j) { return y(i, j); });
  team.for_each(x.shape(1), [&](int64_t j) { y(i, j) /= sum; });
  team.once([&] {
    for (const int k : {2, 0, 1}) z(i, k) = sum;
  });
}

FERRULE_KERNEL void filled(Row x, Out<float, "n"> y) {
  std::fill(y.data(), y.data() + y.size(), 1.0F);
  for (int i = 0; i < x.size(); ++i) y(x(i) > 0 ? i : 0) += x(i);
}

FERRULE_KERNEL void table(Row x, Scratch<float, "n+1,n+1"> cost, Out<float> y) {
  const int64_t n = x.size();
  for (int64_t i = 0; i <= n; ++i) cost(i, 0) = cost(0, i) = 1;
  for (int64_t i = 1; i <= n; ++i) {
    for (int64_t j = 1; j <= n; ++j)
      cost(i, j) =
          x(i - 1) * x(j - 1) + min(cost(i - 1, j), min(cost(i, j - 1), cost(i - 1, j - 1)));
  }
  y = cost(n, n);
}
