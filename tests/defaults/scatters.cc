// Kernels whose points, or whose Team's steps, store to elements that data chooses.
#include <ferrule/ferrule.h>

#include <vector>

using namespace ferrule;

using Row = In<float, "n">;
using Places = In<int32_t, "n">;
using Result = Out<float, "n">;

/// Three times `x`, with more work than an index takes.
FERRULE_INLINE float tripled(float x, int steps) {
  float y = x;
  for (int step = 0; step < steps; ++step) y = y / 2 + x * (step == steps - 1 ? 2.5F : 0.5F);
  return y;
}

FERRULE_KERNEL void plain(Index<"n"> i, Row x, Places k, Result y) { y(k(i)) = 3 * x(i); }

FERRULE_KERNEL void costly(Index<"n"> i, Row x, Places k, Result y, int steps = 5) {
  y(k(i)) = tripled(x(i), steps);
}

FERRULE_KERNEL void on_the_heap(Index<"n"> i, Row x, Places k, Result y, int count = 3) {
  const std::vector<float> copies(count, x(i));
  y(k(i)) = copies.front() + 2 * copies.back();
}

FERRULE_KERNEL void throwing(Index<"n"> i, Row x, Places k, Result y) {
  if (k(i) < 0) throw k(i);
  y(k(i)) = 3 * x(i);
}

FERRULE_KERNEL void with_scratch(Index<"n"> i, Row x, Places k, Result y, Scratch<float, "2"> own) {
  own(k(i) & 1) = x(i);
  y(k(i)) = 3 * (own(0) + own(1));
}

FERRULE_KERNEL void twice(Index<"n"> i, Row x, Places k, Result y) {
  y(k(x.size() - 1 - i)) = -1;
  y(k(i)) = 3 * x(i);
}

FERRULE_KERNEL void one_hot(Index<"n"> i, Row x, Places k, InOut<float, "n,d"> y) {
  for (int64_t j = 0; j < y.shape(1); ++j) y(k(i), j) = 0;
  y(k(i), i % y.shape(1)) = x(i);
}

FERRULE_KERNEL void team_plain(Team team, Row x, Places k, Result y) {
  team.for_each(x.size(), [&](int64_t i) { y(k(i)) = 3 * x(i); });
}

FERRULE_KERNEL void team_tile(Team team, Row x, Places k, Result y) {
  auto tile = team.tile<float, 512>();
  team.for_each(x.size(), [&](int64_t i) { tile(k(i)) = x(i); });
  team.for_each(x.size(), [&](int64_t i) { y(i) = 3 * tile(i); });
}

FERRULE_KERNEL void team_for_each_point(Index<"n"> i, Team team, Row x, Places k, Result y) {
  const float sum = team.sum(3, [&](int64_t) { return x(i); });
  team.once([&] { y(k(i)) = sum; });
}

/// The steps may add in any order, but not the points.
FERRULE_KERNEL void team_adds_and_reads(Index<"n"> i, Team team, Row x, Places k, Result y,
                                        Result seen) {
  team.for_each(x.size(), [&](int64_t j) { y(k(j)) += x(i); });
  team.once([&] { seen(i) = y(0); });
}

FERRULE_KERNEL void at_a_rounded_total(Index<"n"> i, Team team, Row x, Places k, Result y) {
  auto bins = team.tile<float, 2>();
  team.for_each(x.size(), [&](int64_t j) { bins(k(j) & 1) += x(j); });
  team.once([&] { y(static_cast<int64_t>(bins(i & 1))) = x(i); });
}

FERRULE_KERNEL void team_rows(Index<"n"> i, Team team, In<float, "n,d"> x, Places k,
                              Out<float, "n,d"> y) {
  team.for_each(x.shape(1), [&](int64_t j) { y(k(i), k(j)) = x(i, j); });
}

template <class T>
FERRULE_KERNEL void rows(Index<"n"> i, In<T, "n,d"> x, Places k, InOut<T, "m,d"> y) {
  for (int64_t j = 0; j < x.shape(1); ++j) y(k(i), j) = x(i, j);
}

/// Nothing but the scatter may happen twice.
FERRULE_KERNEL void among_others(Index<"n"> i, Row x, Places k, Result y, Out<int32_t, "n"> who,
                                 InOut<float, "n"> own, Sum<float> total) {
  y(k(i)) = 3 * x(i);
  who(k(i)) = static_cast<int32_t>(i);
  own(i) += 1;
  total += x(i);
}

FERRULE_KERNEL void moved(Index<"n"> i, Row x, InOut<int32_t, "n"> k, Result y) {
  k(i) /= 2;
  y(k(i)) = x(i);
}
