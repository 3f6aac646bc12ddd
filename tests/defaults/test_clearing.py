"""What a kernel does not write is zero, and what it surely writes is not cleared first."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ferrule
from arrays import assert_close, floats

SOURCE = Path(__file__).parent / "unwritten.cc"
PLACES = np.arange(6)

TWINS = {
    "border": lambda x: jnp.pad(x[:-2] * x[2:], 1),
    "spread": lambda x: jnp.zeros(12).at[::2].set(x * x),
    "all_but_last": lambda x: (x * x).at[-1].set(0),
    "until_negative": lambda x: x * x * jnp.cumprod(x >= 0),
    "lower": lambda x: jnp.tril(jnp.outer(x, x)),
    "one_ahead": lambda x: x * (x[PLACES // 2] + x[::-1] * (PLACES >= 3)),
    "fresh_tiles": lambda x: 4 * x * x,
}


@pytest.fixture(scope="module")
def ops(load):
    return load(SOURCE)


def simulated(*names):
    return [pytest.param(n, marks=pytest.mark.simulated) if n in names else n for n in TWINS]


@pytest.mark.parametrize("name", simulated("spread", "fresh_tiles"))
def test_unwritten_elements_are_zero(ops, name):
    def in_used_memory(x):
        op = getattr(ops, name)
        junk = jnp.full(jax.eval_shape(op, x).shape, 7 * x[0, 0])
        return jax.lax.scan(lambda y, x: (op(x + 0 * y.sum()), None), junk, jnp.stack([-x, x]))[0]

    x = floats(37, 6)
    assert_close(jax.jit(in_used_memory)(x), jax.vmap(TWINS[name])(x))


@pytest.mark.parametrize("name", ["spread", "lower", "one_ahead"])
def test_gradients_see_the_zeros(ops, name):
    def gradient(f):
        return jax.jit(jax.grad(lambda x: (f(x) ** 2).sum()))(floats(37, 6))

    assert_close(gradient(getattr(ops, name)), gradient(jax.vmap(TWINS[name])))


def test_explain_names_what_is_cleared():
    said = str(ferrule.load(SOURCE).one_ahead.explain(floats(6)))
    assert "work is cleared first, as it may be read at" in said
    assert "y is cleared" not in said


@pytest.mark.parametrize(
    ("name", "rank"),
    [("either", 2), ("scan", 2), ("there_and_back", 1), ("rows", 2), ("filled", 1), ("table", 1)],
)
def test_what_is_surely_written_is_not_cleared(name, rank):
    said = str(getattr(ferrule.load(SOURCE), name).explain(floats(*[100] * rank)))
    assert "cleared" not in said


@pytest.mark.parametrize("dim", ["n*n", "n/2"])
@pytest.mark.parametrize("left_out", [0, 1])
def test_a_result_of_a_computed_length_is_cleared_only_if_a_loop_stops_short(dim, left_out):
    f = ferrule.load_inline(f"""using namespace ferrule;
    FERRULE_KERNEL void f(In<float, "n"> x, Out<float, "{dim}"> y) {{
      for (int64_t i = 0; i + {left_out} < y.size(); ++i) y(i) = x(0);
    }}""").f
    assert ("y is cleared" in str(f.explain(floats(6)))) == bool(left_out)


@pytest.mark.filterwarnings("ignore:.*variable length arrays")
def test_a_local_array_of_no_fixed_length_is_cleared_and_checked_in_a_gradient():
    f = ferrule.load_inline("""using namespace ferrule;
    FERRULE_KERNEL void f(In<float> x, In<int> n, In<int> at, Out<float> y) {
      float row[n];
      row[at] = x;
      for (int i = 0; i < n; ++i) y += row[i] * x;
    }""").f
    x, places = np.float32([2, 3, 4]), np.int32([20, 30, 10])
    gradient = jax.jit(jax.grad(lambda x, n: f(x, n, places).sum()))
    np.testing.assert_array_equal(gradient(x, 40), 2 * x)
    with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match="an index is out of range"):
        jax.block_until_ready(gradient(x, 30))
