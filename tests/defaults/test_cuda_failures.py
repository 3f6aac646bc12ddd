"""A call that fails on a GPU has returned by then: its floats are NaN, and the error follows."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ferrule
from arrays import assert_close, assert_equal
from processes import run_python

pytestmark = pytest.mark.simulated

SOURCE = Path(__file__).with_name("cuda_failures.cu")
LATE = "FERRULE_CUDA_REPORTS_LATE"  # The simulator then reports when a GPU would.
FAILED = jax.errors.JaxRuntimeError
GOOD, BAD = np.float32([4, 9, 16, 25]), np.float32([4, 9, -1, 25])


@pytest.fixture(scope="module")
def ops(load, platform):
    if platform == "cpu":
        pytest.skip("the source is for CUDA")
    return load(SOURCE, defines=[LATE])


def assert_spoilt(results, message):
    floats = [x for x in jax.tree.leaves(results) if jnp.issubdtype(x.dtype, jnp.inexact)]
    all_nan = [bool(jnp.isnan(x).all()) for x in floats]
    with pytest.raises(FAILED, match=message):
        ferrule.block_until_ready(results)
    assert all_nan == [True] * len(floats)


def test_each_float_of_a_failed_kernel_is_nan_and_the_next_call_is_clean(ops):
    small = np.ones(4, np.float16)
    assert_spoilt(ops.root(BAD, small), "root: x is negative")
    y, _, kept, total, one = ferrule.block_until_ready(ops.root(GOOD, small))
    assert_close([y, kept, total, one], [np.sqrt(GOOD), small, GOOD.sum(), np.ones(4)])


def test_the_gradient_of_a_failed_kernel_is_nan(ops):
    gradient = jax.jit(jax.grad(lambda x: ops.root(x, np.ones(4, np.float16)).y.sum()))
    assert_spoilt(gradient(BAD), "x is negative")
    assert_close(ferrule.block_until_ready(gradient(GOOD)), 0.5 / np.sqrt(GOOD))


def test_a_failed_kernel_of_a_function_spoils_every_member(ops):
    message = r"launching: assert\(x\(threadIdx.x\) >= 0\) failed at .*cuda_failures.cu:\d+"
    assert_spoilt(ops.launching(np.stack([GOOD, BAD, GOOD])), message)
    assert_equal(ferrule.block_until_ready(ops.launching(GOOD)).y, GOOD / 2)


def test_an_assert_in_a_functions_host_code_fails_its_call(ops):
    with pytest.raises(FAILED, match=r"launching: assert\(x.size\(\) != 3\) failed"):
        jax.block_until_ready(ops.launching(GOOD[:3]))


def test_a_call_behind_an_uncollected_failure_is_spoilt(ops):
    assert_spoilt(ops.behind(GOOD), "earlier: it failed")


@pytest.mark.parametrize(("how", "message"), [(1, r"assert\(how != 1\)"), (2, "the code traps at")])
def test_an_assert_or_a_trap_leaves_the_device_usable(ops, how, message):
    assert_spoilt(ops.written(np.int32([0, how]), 1), f"written: {message}")
    assert ferrule.block_until_ready(ops.written(12, 4)) == 3


def test_the_process_outlives_a_simulated_kernels_faults():
    code = f"""
        import jax, numpy as np, ferrule
        op = ferrule.load({str(SOURCE)!r}, defines=[{LATE!r}], simulate_cuda=True).written
        for how, by in [([0, 3], 1), ([0, 4], 1), ([0, 5], 1), ([1, 9], 0), ([0, -2**31], -1)]:
            try:
                op(np.int32(how), by).block_until_ready()
            except (jax.errors.JaxRuntimeError, ValueError) as error:
                print(error)
        print(ferrule.block_until_ready(op(12, 4)))
    """
    lines = run_python(code, env={"JAX_PLATFORMS": "cpu"}).stdout.splitlines()
    causes = ["abort()", "traps", "out of stack", "integer division", "integer division", "3.0"]
    assert [cause in line for cause, line in zip(causes, lines, strict=True)] == [True] * 6
