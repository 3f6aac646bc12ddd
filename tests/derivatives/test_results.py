"""A gradient is not given the kernel's results, yet the kernel may read them back."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from derivative_cases import Case, assert_close, gradients, push_forward
from processes import run_python

SOURCE = Path(__file__).with_name("results.cc")


def rows(x):
    def step(last, column):
        return (jnp.sin(last) * column,) * 2

    return jnp.concatenate([x[:, :1], jax.lax.scan(step, x[:, 0], x.T[1:])[1].T], 1)


def mirrored(x, y):
    half = y.shape[-1] // 2
    x_back, y_back = x[..., ::-1][..., :half], y[..., ::-1][..., :half]
    front = y[..., :half] * y_back * x[..., :half]
    back = jnp.sin(front) + y_back * x_back
    return jnp.concatenate([front, y[..., half : half + 1], back[..., ::-1]], -1)


def bounds(size):
    edges = np.minimum(np.cumsum(np.arange(size + 1) % 3), size - 1).astype(np.int32)
    return edges[:-1], edges[1:]


def order(size):
    return np.random.default_rng(0).permutation(size).astype(np.int32)


def scattered(x):
    return jnp.zeros_like(x).at[order(len(x))].set(x.at[::2].multiply(jnp.sin(x[1::2])))


def shifted(x, y):
    x = jnp.roll(x, 1, -1)
    return jnp.where(x < 0, y, jnp.where(x * y > 0, (x * y) ** 2, x * y))


def complex_pairs(x, y):
    first = y[::2] * y[1::2] * x[: len(x) // 2]
    return jnp.stack([first, first.conj() * y[1::2]], -1).ravel()


CASES = {
    "rows": Case(lambda ops, x: ops.rows(x), rows, lambda n: [(n, 5)]),
    "row_pointers": Case(
        lambda ops, *a: ops.row_pointers(*a),
        lambda x, y: y[..., ::-1] ** 2 * x,
        lambda n: [(n, 5), (2, n, 5)],
    ),
    "mirrored": Case(lambda ops, *a: ops.mirrored(*a), mirrored, lambda n: [(3, 2 * n + 1)] * 2),
    "segments": Case(
        lambda ops, x, y: ops.segments(x, y, *bounds(len(x))),
        lambda x, y: y.at[:-1].set(jnp.sin(x * y)[:-1]),
        lambda n: [(n,)] * 2,
    ),
    "scattered": Case(
        lambda ops, x: ops.scattered(x, order(len(x))), scattered, lambda n: [(2 * n,)]
    ),
    "shifted": Case(lambda ops, *a: ops.shifted(*a), shifted, lambda n: [(2, 3, n)] * 2),
    "complex_pairs": Case(
        lambda ops, x, y: ops.complex_pairs(x, y + 1j * x),
        lambda x, y: complex_pairs(x, y + 1j * x),
        lambda n: [(2 * n,)] * 2,
    ),
}
NAMES = [pytest.param(name, marks=[pytest.mark.simulated] * (name == "mirrored")) for name in CASES]


@pytest.fixture(scope="module")
def ops(load):
    return load(SOURCE)


@pytest.mark.parametrize("name", NAMES)
def test_gradients_equal_the_twins(ops, name, monkeypatch):
    # On CUDA, this leaves a point no room for the whole of a result.
    monkeypatch.setenv("FERRULE_TAPE_BYTES", "2048")
    case = CASES[name]
    inputs = case.inputs(301)
    assert_close(gradients(lambda *a: case.call(ops, *a), inputs), gradients(case.twin, inputs))


@pytest.mark.simulated
def test_points_that_take_turns_have_room_for_a_long_result(ops):
    case = CASES["segments"]
    inputs = case.inputs(20_000)
    assert_close(gradients(lambda *a: case.call(ops, *a), inputs), gradients(case.twin, inputs))


@pytest.mark.parametrize("name", CASES)
def test_hessian_products_equal_the_twins(ops, name):
    def product(function):
        return push_forward(lambda *a: gradients(function, a), CASES[name].inputs(37))

    assert_close(product(lambda *a: CASES[name].call(ops, *a)), product(CASES[name].twin))


def test_a_recursive_function_may_write_the_results(ops, platform):
    if platform != "cpu":
        pytest.skip("only the CPU's derivatives have recursion")
    x = jnp.linspace(-1, 1, 26).reshape(2, 13)

    def twin(x):
        return jnp.cumsum(x * x, 1), (x * x[:, :1]).sum(0)

    assert_close(gradients(ops.recursive, [x]), gradients(twin, [x]))


def test_a_million_points_do_not_each_copy_their_result():
    """If they did, this would take hours."""
    script = """
        import ferrule, jax, jax.numpy as jnp, numpy as np, sys
        ops, x = ferrule.load(sys.argv[1]), jnp.ones(2_000_000)
        slopes = jax.jit(jax.grad(lambda y: ops.mirrored(x, y).sum()))(x)
        np.testing.assert_allclose(slopes, 1 + np.cos(1) + (np.arange(len(x)) >= 10**6), 1e-6)
    """
    run_python(script, SOURCE)
