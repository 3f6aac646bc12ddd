"""A kernel has derivatives although its file also holds code that only nvcc takes."""

import jax
import jax.numpy as jnp

import ferrule

SOURCE = """#include <ferrule/ferrule.h>
using namespace ferrule;
__global__ void fill(Out<float, "n"> y) { y(threadIdx.x) = 1; }  // }
static void clear(float* y, Context& ctx) {
#define POWER 3
  cudaMemsetAsync(y, 0, 4, ctx.stream());
}
FERRULE_FUNCTION void ones(Context& ctx, In<float, "n"> x, Out<float, "n"> y) {
  clear(y.data(), ctx);
  fill<<<1, x.size(), 0, ctx.stream()>>>(y);
}
FERRULE_KERNEL void cube(In<float> x, Out<float> y) { y = pow(x, POWER); }
"""


def test_a_kernel_beside_launches_and_runtime_calls_is_differentiated():
    with jax.default_device("cpu"):
        ops = ferrule.load_inline(SOURCE, language="cuda", simulate_cuda=True)
        assert jax.value_and_grad(ops.cube)(2.0) == (8, 12)
        assert ops.ones(jnp.zeros(3)).tolist() == [1, 1, 1]
