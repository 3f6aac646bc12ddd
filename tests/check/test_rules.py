"""A report is `ok` only if each rule that the function relies on was tested."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.custom_derivatives import SymbolicZero
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

import ferrule
from check.more_cases import X, Y, op, twice
from check.verdicts import expect

multiply = op("Multiply")


@jax.custom_jvp
def square_and_slope(x):
    return multiply(x, x), twice(x)


@square_and_slope.defjvp
def _slope_is_saved(primals, tangents):
    y, slope = square_and_slope(*primals)
    return (y, slope), (slope * tangents[0], jnp.zeros_like(slope))


@pytest.mark.parametrize(
    "kinds, fn",
    [
        ("", lambda x: jax.jit(square_and_slope)(x)[0]),
        ("", lambda x: jax.lax.map(square_and_slope, x[None])[0]),
        ("", lambda x: (both := square_and_slope(x))[0] * jax.lax.stop_gradient(both[1])),
        ("", jax.grad(lambda x: square_and_slope(x)[0].sum())),
        ("wrong-gradient", lambda x: sum(jax.jit(square_and_slope)(x))),
    ],
    ids=["dropped", "dropped after a loop", "stopped", "under grad", "used"],
)
def test_a_saved_result_needs_a_derivative_only_if_the_function_does(kinds, fn):
    expect(kinds, fn, X)


def weighing(factor, error):
    def rule(primals, tangents):
        if not isinstance(tangents[0], SymbolicZero):
            raise error
        return weigh(*primals), factor * primals[0] * tangents[1]

    weigh = jax.custom_jvp(multiply)
    weigh.defjvp(rule, symbolic_zeros=True)
    return weigh


@pytest.mark.parametrize("factor, kinds", [(1, ""), (-5, "wrong-gradient")])
def test_a_rule_that_refuses_one_argument_is_tested_for_the_other(factor, kinds):
    expect(kinds, weighing(factor, NotImplementedError()), Y, X)


def test_an_argument_for_which_a_rule_breaks_is_unchecked():
    report = ferrule.check(weighing(1, KeyError("typo")), Y, X)
    [unchecked] = report.unchecked
    assert not report.findings and "argument 0" in unchecked.reason and "typo" in unchecked.reason


def test_a_batching_rule_that_refuses_one_argument_is_tested_for_the_other():
    def only_the_first_member(args, axes):
        assert axes[0] is None
        return jnp.stack([times.bind(args[0], args[1][0])] * len(args[1])), 0

    times = Primitive("times")
    times.def_abstract_eval(lambda a, b: a)
    mlir.register_lowering(times, jax.ffi.ffi_lowering("more.Multiply"))
    batching.primitive_batchers[times] = only_the_first_member
    expect("batch-mismatch", times.bind, Y, X)


def test_a_rule_that_finite_differences_cannot_follow_is_unchecked():
    fn = jax.custom_vjp(twice)
    fn.defvjp(lambda x: (fn(x), None), lambda _, g: (3 * g,))
    [unchecked] = ferrule.check(fn, X * np.nan).unchecked
    assert "untested for argument 0" in unchecked.reason


def loss_with_slope(slope):
    fn = jax.custom_vjp(twice)
    fn.defvjp(lambda x: (twice(x), None), lambda _, g: (slope * g,))
    return lambda x: fn(x).sum()


def test_the_rules_behind_a_gradient_are_tested_or_said_not_to_be():
    expect("", jax.value_and_grad(loss_with_slope(2)), X)
    expect("wrong-gradient", jax.jit(jax.grad(loss_with_slope(3))), X)
    [unchecked] = ferrule.check(lambda x: x - jax.grad(loss_with_slope(3))(x), X).unchecked
    assert "not the rules" in unchecked.reason


def test_a_rule_is_found_in_the_newer_form_of_custom_vjp():
    before = jax.config.jax_custom_vjp3
    jax.config.update("jax_custom_vjp3", True)
    try:
        expect("wrong-gradient", loss_with_slope(3), X)
    finally:
        jax.config.update("jax_custom_vjp3", before)


def test_a_stateful_flax_module_is_unchecked():
    nnx = pytest.importorskip("flax.nnx")
    norm = nnx.BatchNorm(5, rngs=nnx.Rngs(0))
    [unchecked] = ferrule.check(lambda x: twice(norm(x)), X.reshape(2, 5)).unchecked
    assert "jax.jit" in unchecked.reason


@pytest.mark.parametrize("factor, kinds", [(1.001, ""), (2, "wrong-gradient")])
def test_a_rule_must_return_the_functions_value(factor, kinds):
    forward, backward = jax.custom_jvp(twice), jax.custom_vjp(twice)
    forward.defjvp(lambda primals, tangents: (factor * twice(*primals), 2 * tangents[0]))
    backward.defvjp(lambda x: (factor * twice(x), None), lambda _, g: (2 * g,))
    expect(kinds, forward, X)
    expect(kinds, backward, X)


def test_a_first_state_of_zeros_hides_no_term():
    product = jax.custom_jvp(multiply)
    product.defjvps(lambda t, _, x, y: t * y, None)

    def step(state, y):
        return product(state, y) + 1

    def looped(y):
        return jax.lax.fori_loop(0, 2, lambda _, state: step(state, y), jnp.zeros_like(y))

    expect("wrong-gradient", looped, Y)
    expect("wrong-gradient", lambda y: step(step(jnp.zeros_like(y), y), y), Y)
