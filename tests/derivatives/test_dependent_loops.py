"""A gradient is right however the steps of a loop depend on each other."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ferrule
from derivative_cases import assert_close, gradients

SOURCE = Path(__file__).with_name("dependent.cc")


def in_order(x, y):
    n = len(x)
    y = y * x
    y = y.at[:-1].set(y[1:] * jnp.sin(y[:-1]))
    padded = jnp.concatenate([jnp.ones(1), x[:-1]])
    halves = y.at[: (n + 1) // 2].set(padded[np.minimum(np.arange(1, n + 1, 2), n - 1)] / 2)
    back = np.arange(n - 1, 0, -2)
    sums = jnp.cumsum(y[back])
    halves = halves.at[back].add(jnp.sin(sums))

    def turn(state, step):
        (p, q), (angle, runs) = state, step
        turned = jnp.stack([p * jnp.cos(angle) - q / 2, p / 2 + q * angle])
        return jnp.where(runs, turned, state), None

    runs = (x >= -1) & (jnp.cumsum(x > 1.5) == 0)
    p, total = jax.lax.scan(turn, jnp.stack([x[0], sums[-1]]), (x / 4, runs))[0]
    y = y.at[1].multiply(jnp.cos(p / 99) ** n)

    def around(last, value):
        return (jnp.where(last < value, value, last) / 2,) * 2

    ring = jax.lax.scan(around, 0.0, x)[1]
    ones = np.arange(1, n, 3)
    kept = jax.lax.fori_loop(0, len(ones), lambda _, v: jnp.sin(v), ring[ones[-1]])
    return y, halves, p * (total + ring.sum()) + kept


def ties(x):
    def step(state, value):
        halving, first = state
        return (
            jnp.maximum(halving, jnp.minimum(value, 2)),
            jnp.where(value < first, value, first),
        ), None

    gaps = x - x[0]
    return jnp.stack([*jax.lax.scan(step, (x[0], 9.0), x)[0], (gaps * jnp.sign(gaps)).sum()])


def borders(u, gain):
    i, j = np.indices(u.shape)
    w = u.shape[1]
    total = jnp.where(i > 0, jnp.roll(u, 1, 0), 0)
    total += jnp.where((j >= 3) & (j < w - 3), jnp.roll(u, 3, 1) * jnp.roll(u, -3, 1), 0)
    gains = gain[(j + 5) % w] * gain[np.maximum(j, 20)] * gain[j // 2]
    return jnp.where(j == 2 * i, gain[j], total * jnp.roll(u, 1, 1) + gains)


def series(x, terms):
    first, second, total = x, 0, 0
    for term in terms[::-1]:
        second += term * first / 8
        first = first / 2 - second
        total += second.sum()
    above = (terms > x[:, None]).sum(1)
    taken = jnp.where(jnp.arange(len(terms)) < above[:, None], terms, 0).sum(1)
    return (terms.sum() * x - taken * first) * above, total


TWINS = {
    "in_order": (jax.vmap(in_order), [(30, 77), (30, 77)]),
    "ties": (jax.vmap(ties), [(30, 77)]),
    "borders": (borders, [(4, 601), (601,)]),
    "series": (series, [(11_001,), (13,)]),
}


@pytest.fixture(scope="module")
def ops(load):
    return load(SOURCE)


def inputs_of(shapes):
    random = np.random.default_rng(0)
    inputs = [random.normal(size=shape) for shape in shapes]
    inputs[0][::2] = inputs[0][::2].round()
    return inputs


@pytest.mark.parametrize("name", TWINS)
def test_gradients_equal_the_twins(ops, name):
    twin, shapes = TWINS[name]
    assert_close(*(gradients(each, inputs_of(shapes)) for each in (getattr(ops, name), twin)))


def test_a_gradient_adds_in_the_order_that_decided_the_kernels_tests(ops):
    (x,) = inputs_of([(30, 77)])
    # The plain sums agree. The Team's may round either way, which the kernel's result shows.
    is_scaled = np.asarray(ops.rounding(x)) != x[:, 0] + x[:, 2]

    def twin(x):
        return (x[:, 0] + x[:, 2]) * jnp.where(is_scaled, x[:, 4], 1)

    assert_close(ops.rounding(x), twin(x))
    assert_close(gradients(ops.rounding, [x]), gradients(twin, [x]))


@pytest.mark.parametrize("name", ["chosen", "forwarded", "switched"])
def test_a_write_that_depends_on_the_step_is_not_lost(ops, name):
    x = jnp.linspace(-1, 1, 3000)
    assert_close(gradients(getattr(ops, name), [x]), gradients(lambda x: x.at[::2].power(2), [x]))


def test_a_tie_is_shared_though_the_source_includes_the_standard_max():
    source = """
    #include <algorithm>
    using namespace ferrule;
    template <class T> FERRULE_KERNEL void larger(In<T> a, In<T> b, Out<T> c) { c = max(a, b); }
    """
    assert jax.grad(ferrule.load_inline(source).larger, (0, 1))(1.0, 1.0) == (0.5, 0.5)
