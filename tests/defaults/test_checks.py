"""A bad index or division fails a kernel's call, and its derivatives', and names the line."""

import re
from pathlib import Path

import jax
import numpy as np
import pytest

import ferrule

SOURCE = Path(__file__).parent / "mistakes.cc"
ROW, TABLE = np.float32([1, 2, 3, 4]), np.float32([[1, 2, 3], [4, 5, 6]])
LOCAL = "is out of range for a local array, which has length"

# The array, a good `k` and its result, and a bad `k` and its message.
CASES = {
    "neighbour": (ROW, 0, 0, 1, "index -1 is out of range for axis 0 of x, which has length 4"),
    "column": (
        TABLE,
        2,
        3,
        3,
        "index 3 is out of range for axis 1 of x, which has length 3 (shape (2, 3)",
    ),
    "chosen": (TABLE, 1, 2, 3, "index 3 is out of range for axis 1 of x"),
    "chosen_complex": (TABLE, 1, 2, 3, "index 3 is out of range for axis 1 of x"),
    "among_many": (TABLE, 2, 3, 3, "index 3 is out of range for axis 1 of x"),
    "chosen_row": (TABLE, 2, 3, 3, "index 3 is out of range for axis 1 of x"),
    "casts_const_away": (ROW, 0, 1, 1, "x is written in a way that its type does not allow"),
    "too_long": (
        ROW,
        0,
        1,
        2,
        "index 4 is out of range for axis 0 of y, which has length 4 (shape (4,)",
    ),
    "wrapped": (ROW, 2, 3, 5, "a loop starts beyond its end"),
    "far_choice": (ROW, -1, np.tile(ROW, (37, 1)), 1, f"index {2**42} is out of range"),
    "in_a_search": (ROW, 0, 128, 2**31 - 1, "index 2147483647 is out of range for axis 0 of x"),
    "pointer": (TABLE, -1, 3, 3, "index 6 is out of range for x, which has length 6 (shape (2, 3)"),
    "scratch": (ROW, 0, 1, -1, "index -1 is out of range for axis 0 of work"),
    "tile": (ROW, 0, 2, 1, "index 4 is out of range for axis 0 of a tile"),
    "local": (ROW, 2, 3, 3, f"index 3 {LOCAL} 3"),
    "member": (ROW, 1, 2, 2, f"index 2 {LOCAL} 2"),
    "local_pointer": (ROW, 3, 6, 4, f"index 3 {LOCAL} 3"),
    "fixed_overrun": (ROW, 0, 1, 1, "is out of range for a local array"),
    "beside_the_heap": (ROW, 3, 4, 4, "index 4 is out of range for x"),
    "quotient": (ROW, 1, 1, 0, "an integer is divided by zero"),
    "lowest": (ROW, 2**30, -2, -1, "an integer division overflows"),
    "asserts": (ROW, 1, 1, 0, "the assertion `k > 0` failed"),
}
ON_THE_CPU = ("beside_the_heap",)


@pytest.fixture(scope="module")
def ops(load):
    return load(SOURCE)


def message_of(name):
    lines = SOURCE.read_text().splitlines()
    line = next(i for i, text in enumerate(lines, 1) if name in text.partition("//")[2].split())
    return f"{name}.*{re.escape(CASES[name][-1])}.*mistakes.cc:{line}\\b"


def simulated(names, some):
    return [pytest.param(n, marks=pytest.mark.simulated) if n in some else n for n in names]


@pytest.mark.parametrize("name", simulated(CASES, ("column", "tile", "quotient")))
def test_one_bad_member_fails_the_call(ops, platform, finish, name):
    if platform != "cpu" and name in ON_THE_CPU:
        pytest.skip("CUDA has neither the heap nor recursion")
    x, good, result, bad, _ = CASES[name]
    k = np.full(37, good, np.int32)
    np.testing.assert_allclose(getattr(ops, name)(x, k), result, rtol=1e-6)
    k[21] = bad
    with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match=message_of(name)):
        finish(getattr(ops, name)(x, k))


@pytest.mark.parametrize("name", ["neighbour", "local"])
def test_derivatives_check_too(ops, finish, name):
    x, _, _, bad, _ = CASES[name]
    op = getattr(ops, name)
    with pytest.raises(jax.errors.JaxRuntimeError, match=message_of(name)):
        finish(jax.jit(jax.grad(lambda x: op(x, bad).sum()))(x))
    with pytest.raises(jax.errors.JaxRuntimeError, match=message_of(name)):
        finish(jax.jit(lambda x: jax.jvp(lambda x: op(x, bad), (x,), (x,))[1])(x))


def test_a_vast_local_array_works_or_fails_the_call(ops, platform, finish):
    if platform == "cpu":
        assert ops.vast(ROW, 4_999_999) == 3
        return
    with pytest.raises(jax.errors.JaxRuntimeError, match="local array is too large"):
        finish(ops.vast(ROW, 4))


def test_endless_recursion_fails_a_gradient():
    slope = jax.jit(jax.grad(ferrule.load(SOURCE).bottomless))
    np.testing.assert_allclose(slope(ROW, 1), [np.cos(1), 0, 0, 0], rtol=1e-6)
    with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match="too deep for the stack"):
        slope(ROW, -1).block_until_ready()


def test_explain_lists_the_checks_that_remain_and_one_option_removes_them():
    said = str(ferrule.load(SOURCE).column.explain(TABLE, 1))
    assert re.search(r"the index into axis 1 of x at \S*mistakes.cc:\d+ is checked", said)
    unsafe = ferrule.load(SOURCE, safe=False)
    assert "checked" not in str(unsafe.column.explain(TABLE, 1))
    assert unsafe.column(TABLE, 4) == 5
