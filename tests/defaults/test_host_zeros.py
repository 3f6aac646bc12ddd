"""An `Out` and a `Scratch` start at zero in code that the host runs as it is written."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ferrule
from ferrule import In, Out


def add_inner(x, y):
    y[..., 1:-1] += x[..., 1:-1]


@pytest.fixture(scope="module")
def ops():
    library = ferrule.load(Path(__file__).with_name("host_zeros.cc"))
    ferrule.register_callback("add_inner", lambda xs, ys, attrs, ctx: add_inner(*xs, *ys))
    return {
        **{name: getattr(library, name) for name in ("kernel", "function", "effect")},
        "callback": ferrule.callback(x=In("n"), y=Out("n"))(add_inner),
        "target": lambda x: jax.ffi.ffi_call("add_inner", x)(x),
    }


# The second is large enough for several threads to clear.
@pytest.mark.parametrize("shape", [(3, 6), (3, 200_003)])
@pytest.mark.parametrize("kind", ["kernel", "function", "effect", "callback", "target"])
def test_what_is_not_written_is_zero_and_what_is_added_to_starts_there(ops, kind, shape):
    # The second call gets a buffer that the first has filled.
    program = jax.jit(lambda x: ops[kind](jnp.cumsum(ops[kind](jnp.cumsum(x, 0)) + 1, 0)))
    expected = np.zeros(shape)
    expected[:, 1:-1] = np.cumsum([[2], [3], [4]], 0)
    for _ in range(2):
        np.testing.assert_array_equal(program(jnp.ones(shape)), expected)


def reshapes(x, y):
    y = y.reshape(-1)
    y[1] = x[1]


def may_divert(x, y):
    if x[0] > 9:
        y = x.copy()
    y[1] = x[1]


def encloses(x, y):
    (lambda: y.put(1, x[1]))()
    y = None


def writes_and_drops(x, y):
    y[1] = x[1]
    del y


@pytest.mark.parametrize("function", [reshapes, may_divert, encloses, writes_and_drops])
def test_a_callback_may_assign_to_the_name_of_a_result_that_it_writes(function):
    op = ferrule.callback(x=In("n"), y=Out("n"))(function)
    assert op(jnp.arange(3.0)).tolist() == [0, 1, 0]


def goes_on_with_its_own(x, y):
    y = 2 * x
    y += 1


def chooses(x, y):
    y = x if x[0] else -x  # noqa: F841


@pytest.mark.parametrize("function", [goes_on_with_its_own, chooses])
def test_a_callback_that_only_assigns_to_the_name_fails(function):
    op = ferrule.callback(x=In("n"), y=Out("n"))(function)
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"y was not written.*y\[\.\.\.\] = value"):
        op(jnp.arange(3)).block_until_ready()
