"""With a rule that is no true derivative, each nesting of JAX's modes is `jax.custom_jvp`'s."""

import functools
import itertools
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.lax import stop_gradient

import ferrule

SOURCE = Path(__file__).parent / "inexact_rules.cc"
MODES = {"f": jax.jacfwd, "r": jax.jacrev}
X = np.array([0.3, 0.8])


@pytest.fixture(scope="module")
def ops(load):
    return load(SOURCE)


@jax.custom_jvp
def rough(a, b):
    return jnp.sin(a) * b


rough.defjvps(lambda da, y, a, b: y * b * da, lambda db, y, a, b: db / (2 + a))


@jax.custom_jvp
def through(a, gain):
    return jnp.round(a * 3) / 3


through.defjvps(lambda da, y, a, gain: gain * rough(a, a) * da, None)


def mixed(x):
    u = x[0]
    for _ in range(3):
        u = rough(through(u, x[0] * x[1]) + u * stop_gradient(u), jnp.cos(u * x[1]))
    return u * u


def stopped(x):
    return jnp.sin(x[0] * stop_gradient(x[0] * x[1])) * x[1] * jnp.exp(x[0] - stop_gradient(x[1]))


def nested(modes, function):
    """The first of `modes` is applied first."""
    return functools.reduce(lambda f, mode: MODES[mode](f), modes, function)


def assert_same(modes, op, twin):
    got, wanted = (jax.jit(nested(modes, each))(X) for each in (op, twin))
    np.testing.assert_allclose(got, wanted, rtol=1e-10, atol=1e-12)


def nestings(*orders):
    return ["".join(each) for order in orders for each in itertools.product(MODES, repeat=order)]


@pytest.mark.parametrize("modes", nestings(2))
def test_second_derivatives(ops, modes):
    assert_same(modes, ops.plain, lambda x: rough(*x))


@pytest.mark.parametrize("modes", [*nestings(3), "frff", "rrfr"])
def test_higher_derivatives(ops, modes):
    assert_same(modes, ops.plain, lambda x: rough(*x))


@pytest.mark.simulated
@pytest.mark.parametrize("modes", ["rf", "fr", "rr", "frf"])
def test_rules_that_capture_and_use_rules_in_a_loop(ops, modes):
    assert_same(modes, lambda x: ops.mixed(x, 3), mixed)


@pytest.mark.parametrize("modes", [*nestings(2), "frf"])
def test_a_rule_that_hands_its_tangent_to_a_helper_is_refused(ops, modes):
    with pytest.raises(ferrule.CompileError, match="hands a tangent to a helper"):
        jax.jit(nested(modes, ops.handed)).lower(X)


@pytest.mark.parametrize("modes", ["rf", "fr", "rfr"])
def test_stop_gradient(ops, modes):
    assert_same(modes, ops.stopped, stopped)


def test_a_stored_hessian_keeps_its_nesting(ops):
    stored = ferrule.export(jax.jit(jax.hessian(ops.plain)))(X).serialize()
    wanted = jax.hessian(lambda x: rough(*x))(X)
    np.testing.assert_allclose(jax.export.deserialize(stored).call(X), wanted)
