// Kernels that lean on what CUDA does differently: blocks, barriers, atomics and the workspace.

#include <ferrule/ferrule.h>

#include <string_view>

using namespace ferrule;

/// Adds to both sums outside the lambdas and inside them.
FERRULE_KERNEL void tally(Team team, In<int32_t, "n"> x, Sum<int32_t> total,
                          Sum<int32_t, "2"> parts) {
  total += 1000;
  parts(0) += team.sum(x.size(), [&](int64_t i) { return x(i); });
  team.for_each(x.size(), [&](int64_t i) { total -= x(i); });
  team.once([&] { parts(1) += 1; });
}

/// Reads outside a lambda what the lambda then overwrites.
FERRULE_KERNEL void rebase(Team team, InOut<float, "n"> x) {
  const float first = x(0);
  team.for_each(x.size(), [&](int64_t i) { x(i) -= first; });
}

FERRULE_INLINE auto make_tile(Team team) { return team.tile<float, 64>(); }

/// Reverses each piece of 64 and adds the first piece, with two tiles from one line of code.
FERRULE_KERNEL void mirror(Team team, In<float, "n"> x, Out<float, "n"> y) {
  auto head = make_tile(team);
  team.for_each(64, [&](int64_t i) { head(i) = x(i); });
  for (int64_t first = 0; first < x.size(); first += 64) {
    auto piece = make_tile(team);
    team.for_each(64, [&](int64_t i) { piece(i) = x(first + i); });
    team.for_each(64, [&](int64_t i) { y(first + i) = piece(63 - i) + head(i); });
  }
}

/// One thread checks the row that all the others then read.
FERRULE_KERNEL void pick_row(Team team, In<float, "m,n"> table, In<int32_t> row,
                             Out<float, "n"> y) {
  team.once([&] { require(row < table.shape(0), "the row must exist"); });
  team.for_each(y.size(), [&](int64_t i) { y(i) = table(row, i); });
}

template <class T>
FERRULE_KERNEL void add_up(In<T> x, In<int32_t> bin, Sum<T> total, Sum<T, "3"> bins) {
  total += x;
  bins(bin) -= x;
}

FERRULE_KERNEL void weigh(Index<"h,w"> at, In<int32_t, "h,w"> x, In<int32_t> weight,
                          Out<int32_t, "h,w"> y, Sum<int32_t> total) {
  auto [i, j] = at;
  y(i, j) = x(i, j) * weight + int32_t(100 * i + j);
  total += y(i, j);
}

FERRULE_KERNEL void step(In<float> a, In<float> x, InOut<float> y, Out<float> before,
                         Sum<float> count) {
  before = y;
  y += a * x;
  count += x > 0;
}

FERRULE_KERNEL void shift_in(In<float, "n"> x, InOut<float, "n"> y) {
  for (int64_t i = 1; i < x.size(); ++i) y(i) = x(i - 1);
}

FERRULE_KERNEL void reverse(In<float, "n"> x, Out<float, "n"> y, Scratch<int8_t, "pad"> padding,
                            Scratch<float, "n"> copy) {
  padding(padding.size() - 1) = 1;
  for (int64_t i = 0; i < x.size(); ++i) copy(i) = x(i);
  for (int64_t i = 0; i < x.size(); ++i) y(i) = copy(x.size() - 1 - i);
}

FERRULE_KERNEL void letter(In<int32_t> at, Out<int32_t> code, std::string_view text,
                           std::string_view mode) {
  code = mode == "negate" ? -text[at] : text[at] + 12345;
}
