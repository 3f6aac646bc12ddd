// Ops that fail for some inputs. The `asm` has a kernel built as written.

#include <ferrule/ferrule.h>

#include <cassert>

using namespace ferrule;

FERRULE_KERNEL void root(In<float> x, Out<float> y, Out<Complex<float>, "2"> pair,
                         InOut<half> small, Sum<bfloat16> total, Out<int32_t> one) {
  require(x >= 0, "x is negative");
  y = sqrt(x);
  pair(1) = x;
  total += bfloat16(x);
  one = 1;
}

FERRULE_INLINE int descend(int depth) {
  volatile int frame[1000];
  frame[depth % 1000] = depth;
  return depth == 0 ? 0 : descend(depth - 1) + frame[depth % 1000];
}

FERRULE_KERNEL void written(In<int32_t> how, In<int32_t> by, Out<float> y) {
  asm volatile("");
  assert(how != 1);
#if defined(__CUDA_ARCH__)
  if (how == 2) __trap();
#endif
#if defined(FERRULE_CUDASIM)
  if (how == 3) abort();
  if (how == 4) __builtin_trap();
  if (how == 5) y = descend(1 << 20);
#else  // Clang reads this side, and must find the division safe.
  require(by > 0, "by must be positive");
#endif
  y = how / by;
}

__global__ void halve(In<float, "n"> x, Out<float, "n"> y) {
  assert(x(threadIdx.x) >= 0);
  y(threadIdx.x) = x(threadIdx.x) / 2;
}

FERRULE_FUNCTION void launching(Context& ctx, In<float, "n"> x, Out<float, "n"> y,
                                Out<float> length) {
  halve<<<1, x.size(), 0, ctx.stream()>>>(x, y);
  assert(x.size() != 3);
  length = x.size();
}

/// Stands for a call that is already queued when the report of an earlier one arrives.
FERRULE_FUNCTION void behind(Context& ctx, In<float, "n"> x, Out<float, "n"> y,
                             Out<int32_t> length) {
  const FerruleCall& call = **reinterpret_cast<const FerruleCall* const*>(&ctx);
  **call.mailbox = {FERRULE_MAILBOX_FULL, "earlier", "it failed"};
  halve<<<1, x.size(), 0, ctx.stream()>>>(x, y);
  length = x.size();
}
