"""Large calls have the gradients that small ones do, in the memory that there is."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ferrule
from derivative_cases import CASES, assert_close, pull_back
from ferrule._build import toolchain

# Not a whole number of lanes.
LARGE = 1101


@pytest.mark.parametrize(
    "name",
    [
        *("rms_norm", "softmax", "diffuse", "lookup", "censor", "product", "halve", "kick"),
        pytest.param("index_add", marks=pytest.mark.simulated),
    ],
)
def test_a_large_call_equals_the_twin(ops, name):
    case = CASES[name]
    inputs = case.inputs(LARGE)
    assert_close(pull_back(partial(case.call, ops), inputs), pull_back(case.twin, inputs), 1e-8)


@pytest.mark.parametrize("length", [3, LARGE])
def test_terms_that_tie_share_the_gradient_of_a_max(ops, length):
    case = CASES["softmax"]
    x, heat = case.inputs(length)
    x = x.at[0, :2].set(9.0).at[1, 1:3].set(-9.0)
    assert_close(pull_back(partial(case.call, ops), [x, heat]), pull_back(case.twin, [x, heat]))


@pytest.mark.parametrize("length", [3, LARGE])
def test_a_bad_index_fails_the_gradient_and_writes_nowhere(ops, finish, length):
    table, gain = CASES["lookup"].inputs(length)

    def run(index):
        call = partial(ops.lookup, index=jnp.full(5, index, jnp.int32))
        results, back = jax.vjp(lambda table, gain: call(table, gain=gain), table, gain)
        return back(jax.tree.map(jnp.ones_like, results))

    # Under jit only the gradient runs, as nothing uses the results.
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"index 4 .* axis 0 of table"):
        finish(jax.jit(run)(4))
    with pytest.raises(jax.errors.JaxRuntimeError, match="an index is negative"):
        finish(jax.jit(run)(-1))
    assert np.isfinite(jax.jit(run)(3)[0]).all()


def test_memory_grows_with_one_invocation(ops):
    case = CASES["running"]
    inputs = case.inputs(200_000)
    assert_close(pull_back(partial(case.call, ops), inputs), pull_back(case.twin, inputs), 1e-7)


LONG_ROWS = """
using namespace ferrule;
template <class T>
FERRULE_KERNEL void softmax(Team team, In<T, "n"> x, Out<T, "n"> y) {
  T top = team.max(x.size(), [&](int64_t i) { return x(i); });
  team.for_each(x.size(), [&](int64_t i) { y(i) = exp(x(i) - top); });
  T scale = 1 / team.sum(x.size(), [&](int64_t i) { return y(i); });
  team.for_each(x.size(), [&](int64_t i) { y(i) *= scale; });
}
template <class T>
FERRULE_KERNEL void recur(In<T, "l"> x, Out<T, "l"> y) {
  T h = 0;
  for (int64_t t = 0; t < x.size(); ++t) y(t) = h = tanh(h / 2 + x(t));
}
"""


@jax.vmap
def recur(x):
    return jax.lax.scan(lambda h, u: (jnp.tanh(h / 2 + u),) * 2, jnp.float32(0), x)[1]


@pytest.mark.simulated
@pytest.mark.parametrize(("name", "twin"), [("softmax", jax.nn.softmax), ("recur", recur)])
def test_a_long_row_has_a_gradient(platform, name, twin):
    op = getattr(ferrule.load_inline(LONG_ROWS, simulate_cuda=platform == "simulator"), name)
    x, weights = np.random.default_rng(0).standard_normal((2, 8, 4096), np.float32)
    got, want = (jax.grad(lambda x, f=f: (f(x) * weights).sum())(x) for f in (op, twin))
    np.testing.assert_allclose(got, want, atol=1e-4)


@pytest.mark.skipif(toolchain.find_nvcc() is None, reason="needs nvcc")
def test_nvcc_builds_a_teams_gradient(request):
    ops = ferrule.load(request.path.parent / "kernels.cc")
    case = CASES["rms_norm"]
    gradient = jax.jit(jax.grad(lambda *a: case.call(ops, *a).sum(), (0, 1)))
    lowered = gradient.trace(*case.inputs(LARGE)).lower(lowering_platforms=("cuda",))
    assert "custom_call" in lowered.as_text()
