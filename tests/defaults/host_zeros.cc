// Ops that add into an Out, a Scratch and a tile without setting them, and skip the ends of y.

#include <ferrule/ferrule.h>

using namespace ferrule;

FERRULE_INLINE void add_inner(auto x, auto y, auto work, float& lone) {
  lone += 1;
  for (int64_t i = 1; i + 1 < x.size(); ++i) y(i) += work(i) += lone * x(i);
}

FERRULE_KERNEL void kernel(Team team, In<float, "n"> x, Out<float, "n"> y, Scratch<float, "n"> work,
                           Scratch<float> lone) {
  asm volatile("");  // Ferrule's compiler refuses this.
  auto tile = team.tile<float, 64>();
  team.once([&] {
    const int64_t cell = static_cast<int64_t>(x(0)) % 64;
    lone += tile(cell);
    tile(cell) = 5;
    add_inner(x, y, work, lone);
  });
}

FERRULE_FUNCTION void function(In<float, "n"> x, Out<float, "n"> y, Scratch<float, "n"> work,
                               Scratch<float> lone) {
  add_inner(x, y, work, lone);
}

FERRULE_EFFECT void effect(In<float, "...,n"> x, Out<float, "...,n"> y,
                           Scratch<float, "...,n"> work) {
  for (int64_t row = 0; row < x.shape(0); ++row) {
    for (int64_t i = 1; i + 1 < x.shape(1); ++i) y(row, i) += work(row, i) += x(row, i);
  }
}
