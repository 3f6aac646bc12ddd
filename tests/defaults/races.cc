// Kernels whose invocations, or whose Team's steps, meet at an element; and ones that do not.
#include <ferrule/ferrule.h>

#include <utility>

using namespace ferrule;

using Row = In<float, "n">;
using Places = In<int32_t, "n">;
using Grid = InOut<float, "h,w">;

FERRULE_KERNEL void total(Index<"n"> i, Row x, Places k, Out<float> y) { y += x(i) * x(i); }

FERRULE_KERNEL void bins(Index<"n"> i, Row x, Places k, Out<float, "7"> y) {
  y(k(i)) += x(i) * x(i);
}

FERRULE_KERNEL void in_place(Index<"n"> i, InOut<float, "n"> x, Places k) { x(k(i)) -= 2; }

FERRULE_KERNEL void last(Index<"n"> i, Row x, Places k, Out<float> y) {
  if (k(i) == 3) y = x(i) * x(i);
}

FERRULE_KERNEL void running(Index<"n"> i, InOut<float, "n"> x, Places k) {
  if (i > 0) x(i) += x(i - 1);
}

FERRULE_KERNEL void compact(Index<"n"> i, Row x, Places k, Out<float, "n"> y, Out<int32_t> count) {
  if (k(i) > 2) y(count++) = x(i) * x(i);
}

FERRULE_KERNEL void overlapping(Index<"n"> i, Row x, Places k, Out<float, "n+1"> y) {
  y(i) = x(i);
  y(i + 1) = x(i) * x(i);
}

FERRULE_KERNEL void halved(Index<"n"> i, Row x, Places k, Out<float, "n/2"> y) { y(i / 2) = x(i); }

FERRULE_KERNEL void repeated(Index<"n"> i, Row x, Places k, Out<float> y) { y = x(0) * x(1); }

FERRULE_KERNEL void team_bins(Team team, Row x, Places k, Out<float, "7"> y) {
  team.for_each(x.size(), [&](int64_t i) { y(k(i)) += x(i) * x(i); });
}

FERRULE_KERNEL void team_locals(Team team, Row x, Places k, Out<float, "7"> y) {
  float sums[7] = {};
  team.for_each(x.size(), [&](int64_t i) { sums[k(i)] += x(i) * x(i); });
  team.for_each(7, [&](int64_t i) { y(i) = sums[i]; });
}

FERRULE_KERNEL void team_running(Team team, InOut<float, "n"> x, Places k) {
  team.for_each(x.size() - 1, [&](int64_t i) { x(i + 1) += x(i); });
}

FERRULE_KERNEL void throwing_bins(Index<"n"> i, Row x, Places k, Out<float, "7"> y) {
  if (k(i) < 0) throw k(i);
  y(k(i)) += x(i) * x(i);
}

// In the rest, each element has one invocation.

FERRULE_KERNEL void mirrored(Index<"h,w"> at, Grid u) { u(u.shape(0) - 1 - at[0], at[1]) *= 2; }

FERRULE_KERNEL void flat(Index<"h,w"> at, Grid u) {
  const int index =
      static_cast<int>(at[0]) * static_cast<int>(u.shape(1)) + static_cast<int>(at[1]);
  u.data()[index] *= 2;
}

FERRULE_KERNEL void unravelled(Index<"h*w"> i, Grid u) { u(i / u.shape(1), i % u.shape(1)) *= 2; }

FERRULE_KERNEL void blocks(Index<"h/4,w/2"> at, Grid u) {
  for (int i = 0; i < 4; ++i) u(4 * at[0] + i, 2 * at[1]) += u(4 * at[0] + i, 2 * at[1] + 1);
}

FERRULE_KERNEL void by_rows(Index<"h"> i, Grid u) {
  float* row = u.data() + i * u.shape(1);
  for (int64_t j = 1; j < u.shape(1); ++j) row[j] += row[j - 1];
}

FERRULE_KERNEL void first_column(Index<"h,w"> at, Grid u, Out<float, "h"> y) {
  if (at[1] == 0) y(at[0]) += u(at);
}

FERRULE_KERNEL void folded(Index<"h,w"> at, Grid u) {
  const int64_t middle = u.shape(0) / 2;
  if (at[0] < middle) u(at) += u(at[0] + middle, at[1]);
}

FERRULE_KERNEL void red_black(Index<"h,w"> at, Grid u, int colour = 0) {
  auto [i, j] = at;
  if (i == 0 || j == 0 || (i + j) % 2 != colour) return;
  u(i, j) = u(i - 1, j) + u(i, j - 1);
}

FERRULE_KERNEL void in_thirds(Index<"h*w"> i, Grid u) {
  const int64_t third = u.shape(1) / 3;
  u(i / (3 * third), i / 3 % third * 3 + i % 3) *= 2;
}

FERRULE_KERNEL void transposed(Index<"w,w"> at, Grid u) {
  auto [i, j] = at;
  if (j < i) std::swap(u(i, j), u(j, i));
}

FERRULE_KERNEL void symmetric(Index<"w,w"> at, Grid u) {
  auto [i, j] = at;
  if (j <= i) u(i, j) = u(j, i) = static_cast<float>(i);
}

FERRULE_KERNEL void eliminated(Index<"h,w"> at, Grid u, int pivot = 0) {
  auto [i, j] = at;
  if (i > pivot && j > pivot) u(i, j) -= u(i, pivot) * u(pivot, j);
}

FERRULE_KERNEL void throwing_double(Index<"h,w"> at, Grid u) {
  if (u(at) < -100) throw 1;
  u(at) *= 2;
}
