// CUDA code for checked builds, with faults that a static value selects.

#include <ferrule/ferrule.h>

using namespace ferrule;

FERRULE_KERNEL void reverse(Team team, In<int8_t, "n"> x, Out<int8_t, "n"> y, Sum<int32_t> members,
                            Scratch<int8_t, "n"> work, int fault) {
  const int64_t n = x.size();
  team.for_each(n - (fault == 1), [&](int64_t i) { work(i) = x(i); });
  team.for_each(n - (fault == 2), [&](int64_t i) { y(i) = work(n - 1 - i + (fault == 3)); });
  team.once([&] { members += 1; });
}

static __global__ void add_one(Out<uint8_t, "n"> y) { y(threadIdx.x) += 1; }

FERRULE_FUNCTION void increment(Context& ctx, In<uint8_t, "n"> x, Out<uint8_t, "n"> y,
                                InOut<int32_t> runs, Out<float> done, int fault) {
  cudaMemcpyAsync(y.data(), x.data(), x.size() - (fault == 1), cudaMemcpyDefault, ctx.stream());
  add_one<<<1, x.size() + (fault == 2), 0, ctx.stream()>>>(y);
  runs += 1;
  if (fault != 3) done = 1;
}
