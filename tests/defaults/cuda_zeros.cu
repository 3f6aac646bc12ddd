// Ops that read or leave what they have not written. The `asm` has a kernel built as written.

#include <ferrule/ferrule.h>

using namespace ferrule;

FERRULE_KERNEL void alone(In<float> x, Out<float> lone, Out<float, "3"> row, Scratch<float> one,
                          Scratch<half, "3"> few) {
  asm volatile("");
  if (x > 0) lone = x;
  one += x;
  few(2) += half(x);
  row(1) = one + float(few(2));
}

FERRULE_KERNEL void together(Team team, In<float> x, Out<float> lone, Out<float, "40"> row,
                             Scratch<float, "40"> spare) {
  asm volatile("");
  for (int turn = 0; turn < 2; ++turn) {
    auto tile = team.tile<float, 40>();
    team.for_each(40, [&](int64_t i) { row(i) += tile(39 - i) + spare(39 - i); });
    team.for_each(40, [&](int64_t i) { tile(i) = spare(i) = x; });
  }
}

__global__ void add_through(float x, Out<float, "3"> row, Scratch<float, "2"> spare) {
  spare(1) += x;
  row(1) += spare(1);
}

FERRULE_FUNCTION void launching(Context& ctx, In<float> x, Out<float> lone, Out<float, "3"> row,
                                Scratch<float> one, Scratch<float, "2"> spare) {
  if (x > 0) lone = x;
  one += x;
  add_through<<<1, 1, 0, ctx.stream()>>>(one, row, spare);
}
