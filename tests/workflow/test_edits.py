"""An edit beside a kernel builds no library, and its failures still name the right lines."""

import jax
import jax.numpy as jnp
import pytest

import ferrule
from ferrule._build import jobs

PICK = """FERRULE_KERNEL void pick(In<float, "n"> x, In<int> i, Out<float> y) {
  require(i != 9, "not nine");
  const int step = 8 / (i - 1);
  y = x[i] * x[0] * step;
}
"""
OTHER = 'FERRULE_KERNEL void other(In<float> x, Out<float> y) {\n  require(x > 0, "no");\n}\n'


@pytest.mark.parametrize("simulate_cuda", [False, True])
def test_a_comment_and_another_op_leave_the_libraries_alone(tmp_path, monkeypatch, simulate_cuda):
    libraries, build = [], jobs.build_library
    monkeypatch.setattr(
        jobs, "build_library", lambda j: libraries.append(build(j)) or libraries[-1]
    )
    path, x, ops = tmp_path / "pick.cc", jnp.arange(1.0, 4.0), {}
    for shift, text in ((0, PICK), (4, f"// A comment.\n{OTHER}{PICK}")):
        path.write_text(f"using namespace ferrule;\n{text}")
        ops[shift] = ferrule.load(path, simulate_cuda=simulate_cuda).pick
        value, gradient = jax.jit(jax.value_and_grad(ops[shift]))(x, 2)
        assert (value, gradient.tolist()) == (24, [24, 0, 8])
    assert len(libraries) == 4 and len({library.path for library in libraries}) == 2
    for shift, pick in ops.items():
        for index, line in ((9, 3), (1, 4), (5, 5)):
            with pytest.raises(jax.errors.JaxRuntimeError, match=rf"pick\.cc:{line + shift}\b"):
                ferrule.block_until_ready(pick(x, index))
