"""Large calls get a faster method than the tape, and the same gradient."""

import os
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ferrule
from derivative_cases import CASES, assert_close, gradients, pull_back
from ferrule._build import toolchain
from ferrule._derivatives import building

# Not a whole number of lanes.
LARGE = 1101
IS_GCC = toolchain.host_compiler(()).family == "gcc"


@pytest.mark.parametrize(
    ("name", "on_cpu", "on_cuda"),
    [
        ("rms_norm", "reversal", "replay"),
        ("softmax", "reversal", "replay"),
        pytest.param("index_add", "reversal", "replay", marks=pytest.mark.simulated),
        ("diffuse", "reversal", "replay"),
        ("lookup", "reversal", "replay"),
        ("censor", "reversal", "replay"),
        ("product", "reversal", "tape"),
        ("halve", "duals by lanes", "duals"),
        ("kick", "duals", "duals"),
    ],
)
def test_a_large_call_equals_the_twin(ops, methods, platform, name, on_cpu, on_cuda):
    case = CASES[name]
    inputs = case.inputs(LARGE)
    assert_close(pull_back(partial(case.call, ops), inputs), pull_back(case.twin, inputs), 1e-8)
    if IS_GCC:
        assert methods == [on_cpu if platform == "cpu" else on_cuda]


# Some invocations of `censor` find that they need the tape.
@pytest.mark.skipif(not IS_GCC, reason="another optimiser may prove less")
@pytest.mark.parametrize("name", ["softmax", "diffuse", "censor"])
def test_a_replay_equals_the_twin(load, request, methods, monkeypatch, name):
    monkeypatch.setattr(building, "_by_reversal", lambda request: None)
    ops = load(request.path.parent / "kernels.cc", defines=["NOT_SHARED_WITH_OTHER_TESTS"])
    case = CASES[name]
    inputs = case.inputs(LARGE)
    if name == "softmax":
        inputs[0] = inputs[0].at[0, :2].set(9.0)
    assert_close(gradients(partial(case.call, ops), inputs), gradients(case.twin, inputs), 1e-8)
    assert methods == ["replay"]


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


@pytest.mark.parametrize("which", ["ops", "taped_ops"])
def test_memory_grows_with_one_invocation(request, platform, which):
    if platform != "cpu":
        pytest.skip("the tape has a fixed size")
    ops, case = request.getfixturevalue(which), CASES["running"]
    inputs = case.inputs(200_000)
    assert_close(pull_back(partial(case.call, ops), inputs), pull_back(case.twin, inputs), 1e-7)


@pytest.mark.simulated
def test_a_full_tape_on_cuda_says_how_to_get_more(ops, platform, finish, monkeypatch):
    if platform == "cpu":
        pytest.skip("the tape grows")
    case = CASES["rms_norm"]
    monkeypatch.setitem(os.environ, "FERRULE_TAPE_BYTES", "1024")
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"tape is full.*FERRULE_TAPE_BYTES"):
        finish(pull_back(partial(case.call, ops), case.inputs(40)))
    monkeypatch.setitem(os.environ, "FERRULE_TAPE_BYTES", "32768")
    got = pull_back(partial(case.call, ops), case.inputs(40))
    assert_close(got, pull_back(case.twin, case.inputs(40)))


@pytest.mark.skipif(toolchain.find_nvcc() is None, reason="needs nvcc")
def test_nvcc_builds_a_replay_with_its_tape(methods, request):
    ops = ferrule.load(request.path.parent / "kernels.cc")
    case = CASES["rms_norm"]
    gradient = jax.jit(jax.grad(lambda *a: case.call(ops, *a).sum(), (0, 1)))
    lowered = gradient.trace(*case.inputs(LARGE)).lower(lowering_platforms=("cuda",))
    assert "custom_call" in lowered.as_text()
    assert len(methods) == 1
