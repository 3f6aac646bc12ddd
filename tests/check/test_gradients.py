"""Derivative rules against finite differences. NumPy functions play the handlers."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.custom_derivatives import linear_call

import ferrule
from check.more_cases import LONG, X, Y, op, spec, twice
from check.verdicts import expect
from ferrule._check.differences import slope

_numbers = itertools.count()


def native(function):
    """`function` as an FFI call."""

    def handler(inputs, outputs, attrs, ctx):
        outputs[0][...] = function(*inputs)

    name = f"check_gradient_{next(_numbers)}"
    ferrule.register_callback(name, handler)
    return op(name)


def with_vjp(forward, backward):
    fn = jax.custom_vjp(forward)
    fn.defvjp(lambda *args: (fn(*args), args), lambda args, g: backward(*args, g))
    return fn


def elementwise(function, derivative):
    return with_vjp(native(function), lambda x, g: (g * derivative(x),))


KINKY = np.float32([0, 0, 1, -1, 1e-4, -1e-4, 2, 0.5, 0.5, 3])
MANY = np.random.default_rng(3).standard_normal(500, np.float32)
COMPLEX = (X + 1j * Y).astype(np.complex64)

CASES = {
    "kinks": ("", elementwise(np.abs, lambda x: jnp.where(x >= 0, 1.0, -1.0)), KINKY),
    "wrong beside kinks": ("wrong-gradient", elementwise(np.abs, jnp.ones_like), KINKY),
    "straight through": ("", elementwise(np.round, jnp.ones_like), 3 * X),
    "large and periodic": ("", elementwise(np.sin, jnp.cos), 1000 * X),
    "edge of the domain": ("", elementwise(np.log, lambda x: 1 / x), KINKY),
    "five percent off": ("wrong-gradient", elementwise(np.exp, lambda x: 1.05 * jnp.exp(x)), X),
    "one element of many": (
        "wrong-gradient",
        elementwise(np.sin, lambda x: jnp.cos(x).at[-1].set(0)),
        MANY,
    ),
    "cotangent ignored": ("wrong-gradient", with_vjp(twice, lambda x, g: (jnp.full(10, 2.0),)), X),
    "second argument": (
        "wrong-gradient",
        with_vjp(op("Multiply"), lambda x, y, g: (g * y, g * y)),
        X,
        Y,
    ),
    "only the backward pass calls out": (
        "wrong-gradient",
        with_vjp(lambda x: 3 * x, lambda x, g: (twice(g),)),
        X,
    ),
    "backward handler under-runs": (
        "out-of-bounds",
        with_vjp(twice, lambda x, g: (op("BackwardDiff")(g),)),
        X,
    ),
    "noisy sum": (
        "",
        with_vjp(op("RotatingSum", spec()), lambda x, g: (jnp.full_like(x, g),)),
        LONG - LONG.mean(),
    ),
    "wrong transpose": (
        "wrong-gradient",
        lambda x: linear_call(lambda _, x: twice(x), lambda _, g: 3 * g, (), x),
        X,
    ),
    "complex": ("", elementwise(np.exp, jnp.exp), COMPLEX),
    "float16": ("wrong-gradient", elementwise(np.sin, jnp.sin), X.astype(np.float16)),
}


@pytest.mark.parametrize("name", CASES)
def test_vjp_rules(name):
    expect(*CASES[name])


@pytest.mark.parametrize("factor, kinds", [(1, ""), (2, "wrong-gradient")])
def test_a_jvp_rule_is_tested_at_the_values_that_it_gets_inside_a_scan(factor, kinds):
    double = jax.custom_jvp(lambda x: twice(x))
    double.defjvp(lambda xs, ts: (double(*xs), factor * twice(*ts)))

    def fn(x):
        # The function as a whole has no derivative, and hides another from finite differences.
        x = twice(jax.lax.stop_gradient(x))
        return jax.lax.scan(lambda carry, _: (double(carry), None), x, length=2)[0]

    expect(kinds, fn, X)


@pytest.mark.parametrize(
    "function, derivative",
    [
        (np.tanh, lambda x: np.cosh(x) ** -2),
        (lambda x: np.sin(40 * x), lambda x: 40 * np.cos(40 * x)),
        (lambda x: (x + 1000) - 1000, np.ones_like),
        (lambda x: np.clip(x, -1, 1), lambda x: 1.0 * (np.abs(x) < 1)),
    ],
)
def test_the_error_bound_of_finite_differences_holds(function, derivative):
    x = MANY.astype(np.float64)
    got, error = slope(lambda h: function(np.float32(x + h)).astype(np.float64), 2.0**-23)
    assert np.mean(np.abs(got - derivative(x)) <= 3 * error + 0.01 * np.abs(got)) > 0.99
    assert np.median(error) < 0.02 * np.abs(derivative(x)).mean()
