"""Optional arguments, enums, and dims that name a value or choose."""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ferrule

pytestmark = pytest.mark.simulated
X = jnp.arange(1.0, 7)


def test_an_optional_argument_defaults_to_none(ops):
    assert str(inspect.signature(ops.shift)) == "(x, bias=None, gain=None)"
    assert ops.shift(X).tolist() == X.tolist()
    assert ops.shift(X, None, 2).tolist() == (2 * X).tolist()
    assert jax.grad(lambda b: ops.shift(X, bias=b * b).sum())(X).tolist() == (2 * X).tolist()
    with pytest.raises(ValueError, match="bias has n=2, but x has n=6"):
        ops.shift(X, X[:2])


def test_an_enum_is_chosen_by_name(ops):
    assert str(inspect.signature(ops.look)) == "(x, i, *, mode='wrap', S='plus')"
    assert [ops.look(X, 7, mode=mode) for mode in ("zero", "wrap", "clamp")] == [0, 2, 6]
    assert ops.look(X, 7, S="minus") == -2
    with pytest.raises(ValueError, match="mode must be one of 'zero', 'wrap', 'clamp', got 'warp'"):
        ops.look(X, 7, mode="warp")


def test_a_dim_may_name_a_static_value(ops):
    assert ops.pool(X).tolist() == [3, 7, 11]
    assert jax.grad(lambda x: ops.pool(x, width=4).sum())(X).tolist() == [1, 1, 1, 1, 0, 0]
    with pytest.raises(ValueError, match=r"n/width .* divides by zero"):
        ops.pool(X, width=0)


@pytest.mark.parametrize("shape", [(2, 5), (6, 4)])
def test_a_dim_may_be_the_least_or_the_most_of_others(ops, shape):
    x = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    expected = np.pad(np.diag(x), (0, max(3 - min(shape), 0)))
    assert ops.diagonal(x).tolist() == [[0] * len(expected), expected.tolist()]


UNTESTED = """
#include <optional>
using namespace ferrule;
FERRULE_KERNEL void k(std::optional<In<float>> x, Out<float> y) { y = *x; }
FERRULE_FUNCTION void f(std::optional<In<float, "n">> x, Out<float> y) { y = x->size() + (*x)(0); }
"""


@pytest.mark.parametrize("way", ["plain", "simulated", "no compiler"])
def test_reading_an_argument_that_was_left_out_fails_the_call(way, monkeypatch):
    if way == "no compiler":
        monkeypatch.delenv("CXX", raising=False)
        monkeypatch.setenv("PATH", "/nowhere")
    ops = ferrule.load_inline(UNTESTED, simulate_cuda=way == "simulated")
    with jax.default_device("cpu"):
        assert ops.f(jnp.ones(2)) == 3
        for op in (ops.f, ops.k):
            with pytest.raises(jax.errors.JaxRuntimeError, match=r"optional.*(empty|disengaged)"):
                ferrule.block_until_ready(op())


def test_the_simulator_builds_an_optional_as_written():
    source = """#include <optional>
        using namespace ferrule;
        template <class T> struct Box { T held; };
        FERRULE_INLINE auto boxed(float x) -> Box<Box<float>> { return {{x}}; }
        FERRULE_KERNEL void twice(std::optional<In<float>> x, Out<float> y) {
          asm volatile("nop");
          y = 2 * boxed(x.value_or(1)).held.held;
        }"""
    with jax.default_device("cpu"):
        assert ferrule.load_inline(source, simulate_cuda=True).twice(3.0) == 6


def test_an_optional_argument_may_default_to_empty_braces():
    ops = ferrule.load_inline("""#include <ferrule/ferrule.h>
        #include <optional>
        using namespace ferrule;
        FERRULE_KERNEL void f(In<float> x, Out<float> y, std::optional<In<float>> s = {}) {
          y = x * s.value_or(2);
        }""")
    assert (ops.f(3.0), ops.f(3.0, 5.0)) == (6, 15)
