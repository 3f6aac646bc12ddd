"""`printf` in a kernel prints its numbers, once for each invocation."""

import ctypes
import itertools
from pathlib import Path

import jax
import jax.numpy as jnp
import pytest

SOURCE = Path(__file__).parent / "printing.cc"
AS_WRITTEN = ["-fsanitize=unreachable", "-fsanitize-undefined-trap-on-error"]


@pytest.fixture
def printed(capfd):
    def lines(function, *args):
        jax.block_until_ready(function(*args))
        ctypes.CDLL(None).fflush(None)
        return sorted(capfd.readouterr().out.splitlines())

    return lines


@pytest.mark.simulated
@pytest.mark.parametrize(
    ("dtype", "flags"), [("float32", []), ("bfloat16", []), ("float16", AS_WRITTEN)]
)
def test_each_invocation_prints_its_own_numbers(load, printed, dtype, flags):
    ids = jnp.arange(16)
    lines = ((f"{i}: {i / 2:g}", f"{i}: {i / 2 + 1:g} {i * i / 4:g}") for i in range(16))
    wanted = sorted(itertools.chain(*lines))
    assert printed(load(SOURCE, cxx_flags=flags).square, (ids / 2).astype(dtype), ids) == wanted


@pytest.mark.simulated
def test_a_team_and_its_derivatives_print_once(load, printed):
    op, x = load(SOURCE).total, jnp.array([1.0, 2.0])
    for function in (op, jax.grad(op), jax.value_and_grad(op), jax.hessian(op)):
        for called in (function, jax.jit(function)):
            assert printed(called, x) == ["start", "term 1", "term 2"]
    assert jax.jit(jax.grad(op))(x).tolist() == [2, 4]
