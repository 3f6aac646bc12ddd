"""The same checks on the simulator, and index checks that compile for a GPU."""

import re
from pathlib import Path

import jax
import numpy as np
import pytest

import ferrule
from ferrule._build import toolchain

HERE = Path(__file__).parent
ROWS = np.arange(3 * 256).astype(np.uint8).reshape(3, 256)


@pytest.fixture(scope="module")
def ops():
    return ferrule.load(HERE / "device.cu", HERE / "faulty.cc", checked=True, simulate_cuda=True)


def test_correct_code_runs_once_whatever_it_writes(ops):
    got = ops.reverse(ROWS.view(np.int8), fault=0)
    np.testing.assert_array_equal(got.y, ROWS.view(np.int8)[:, ::-1])
    assert got.members == 3
    rows = np.repeat(ROWS[0], 8).reshape(8, 256)
    got = ops.increment(rows, 5, fault=0)
    np.testing.assert_array_equal(got.y, rows + 1)
    assert got.runs.tolist() == [6] * 8


@pytest.mark.parametrize(
    ("op", "fault", "message"),
    [
        ("reverse", 1, "element 255 of work, which has shape (256,), is read before it is written"),
        ("reverse", 2, "element 255 of y, which has shape (256,), is never written"),
        ("reverse", 3, "index 256 is out of range for axis 0 of work, which has shape (256,)"),
        ("increment", 1, "element 255 of y, which has shape (256,), is read before it is written"),
        ("increment", 2, "index 256 is out of range for axis 0 of y, which has shape (256,)"),
        ("increment", 3, "done, which has shape (), is never written"),
        ("contested", 1, "element 0 of y, which has shape (256,), is written by two invocations"),
        ("contested", 3, "last, which has shape (), is written by two invocations"),
        ("contested", 4, "element 1 of z, which has shape (256,), is written by one invocation"),
        ("contested", 6, "element 0 of carry, which has shape (1,), is read before it is written"),
    ],
)
def test_each_fault_is_named(ops, op, fault, message):
    arguments = {"reverse": [ROWS.view(np.int8)], "increment": [ROWS, 0], "contested": [ROWS]}[op]
    with pytest.raises(jax.errors.JaxRuntimeError, match=re.escape(f"{op}: {message}")):
        jax.block_until_ready(jax.jit(lambda: getattr(ops, op)(*arguments, fault=fault))())


@pytest.mark.skipif(not toolchain.find_nvcc(), reason="nvcc is not installed")
def test_a_checked_kernel_compiles_for_a_gpu_and_is_not_recorded():
    gather = ferrule.load(HERE / "faulty.cc", checked=True).gather
    exported = ferrule.export(jax.jit(gather), platforms=["cuda"])(np.ones(3, np.float32), 1)
    assert "custom_call @ferrule(" in exported.mlir_module()
