// Kernels for the CPU's plain loop. The `asm` has each built as written.

#include <ferrule/ferrule.h>

using namespace ferrule;

FERRULE_KERNEL void number(Index<"l,m,n"> at, In<int32_t, "l,m,n"> x, Out<int32_t, "l,m,n"> y,
                           Sum<int32_t> total) {
  asm volatile("");
  const auto [i, j, k] = at;
  y(at) = x(at) + 10000 * i + 100 * j + k;
  total += x(at);
}

FERRULE_KERNEL void add_up(In<float> x, Sum<float> total) {
  asm volatile("");
  total += x;
}

FERRULE_KERNEL void reduce(Team team, In<float, "n"> x, Out<float, "3"> found) {
  asm volatile("");
  const auto term = [&](int64_t i) { return x(i); };
  const float all[] = {team.sum(x.size(), term), team.min(x.size(), term),
                       team.max(x.size(), term)};
  team.for_each(3, [&](int64_t i) { found(i) = all[i]; });
}
