"""Views check their indices in CUDA code that is built as it is written."""

import re

import jax
import numpy as np
import pytest

import ferrule

SOURCE = """#include <ferrule/ferrule.h>
using namespace ferrule;

__global__ void pick(In<float, "h,w"> x, Out<float, "h"> y, int column, int axis) {
  if (threadIdx.x < x.shape(axis)) y[threadIdx.x] = x(threadIdx.x, column);
}

FERRULE_FUNCTION void f(Context& ctx, In<float, "h,w"> x, Out<float, "h"> y, int column, int axis) {
  pick<<<1, 32, 0, ctx.stream()>>>(x, y, column, axis);
}
"""


@pytest.mark.simulated
@pytest.mark.parametrize("platform", ["simulator", "gpu"], indirect=True)
def test_a_view_in_a_kernel_of_ones_own_fails_the_call(platform, finish):
    f = ferrule.load_inline(SOURCE, language="cuda", simulate_cuda=platform == "simulator").f
    x = np.arange(12, dtype=np.float32).reshape(3, 4)
    for column, axis, message in [
        (4, 0, "index 4 is out of range for axis 1 of x, which has length 4 (shape (3, 4), at "),
        (0, 2, "axis 2 is out of range for x (at "),
    ]:
        with pytest.raises(jax.errors.JaxRuntimeError, match=f"f: {re.escape(message)}.*:5\\)"):
            finish(f(x, column=column, axis=axis))
    np.testing.assert_array_equal(finish(f(x, column=3, axis=-2)), x[:, 3])
