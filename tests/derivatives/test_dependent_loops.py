"""A kernel that is rewritten as its gradient gives what the tape does, however its loops depend."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ferrule
from derivative_cases import assert_close, gradients
from ferrule._derivatives import building

SOURCE = Path(__file__).with_name("dependent.cc")
SHAPES = {
    "in_order": [(30, 77), (30, 77)],
    "rounding": [(30, 77)],
    "ties": [(30, 77)],
    "borders": [(4, 601), (601,)],
    "series": [(11_001,), (13,)],
}


@pytest.fixture(scope="module")
def ops(platform):
    if platform != "cpu":
        pytest.skip("only the CPU's kernels are reversed")
    return ferrule.load(SOURCE, checked=False)


@pytest.mark.parametrize("name", SHAPES)
def test_the_reverse_equals_the_tape(ops, methods, name):
    random = np.random.default_rng(0)
    inputs = [random.normal(size=shape) for shape in SHAPES[name]]
    inputs[0][::2] = inputs[0][::2].round()
    taped = ferrule.load(SOURCE, defines=["FERRULE_ALWAYS_TAPE"], checked=False)
    assert_close(*(gradients(getattr(each, name), inputs) for each in (ops, taped)))
    assert methods == ["reversal", "tape"]


def test_a_kernel_that_cannot_be_read_gets_another_method(ops, methods):
    x = jnp.linspace(-1, 1, 3000)
    twin = gradients(lambda x: x.at[::2].power(2), [x])
    assert_close(gradients(ops.unread, [x]), twin)
    assert methods in (["replay"], ["tape"])


@pytest.mark.parametrize("name", ["chosen", "forwarded"])
def test_a_write_through_a_hidden_reference_is_not_lost(ops, monkeypatch, name):
    monkeypatch.setattr(building, "_by_replay", lambda request: None)  # It only costs builds.
    x = jnp.linspace(-1, 1, 3000)
    assert_close(gradients(getattr(ops, name), [x]), gradients(lambda x: x.at[::2].power(2), [x]))


def test_duals_share_a_tie_though_the_source_includes_the_standard_max():
    source = """
    #include <algorithm>
    using namespace ferrule;
    template <class T> FERRULE_KERNEL void larger(In<T> a, In<T> b, Out<T> c) { c = max(a, b); }
    """
    assert jax.grad(ferrule.load_inline(source).larger, (0, 1))(1.0, 1.0) == (0.5, 0.5)
