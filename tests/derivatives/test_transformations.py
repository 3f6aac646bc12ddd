"""Derivatives compose with each other and with JAX's other transformations."""

from functools import partial

import jax
import jax.numpy as jnp
import pytest
from jax.test_util import check_grads

from derivative_cases import CASES, assert_close, pull_back, push_forward


def scalar(function):
    return lambda *a: sum(jnp.sin(x).sum() for x in jax.tree.leaves(function(*a)))


def scanned(function):
    def run(first, *rest):
        step = jax.checkpoint(lambda x, _: (x * jnp.cos(scalar(function)(x, *rest)), None))
        return jax.lax.scan(step, first, length=2)[0].sum()

    return jax.grad(run, (0, 1))


def mapped(function, axis):
    def run(*a):
        stacked = [jnp.stack([x, 0.5 * x]) if i == axis else x for i, x in enumerate(a)]
        return jax.vmap(function, tuple(0 if i == axis else None for i in range(2)))(*stacked)

    return run


TRANSFORMS = {
    "jacfwd": lambda f: jax.jacfwd(f, (0, 1)),
    "jacrev": lambda f: jax.jacrev(f, (0, 1)),
    "linearize": lambda f: lambda *a: jax.linearize(f, *a)[1](*a),
    "grad of scan of checkpoint": scanned,
    "grad of vmap": lambda f: jax.grad(scalar(mapped(f, 1)), (0, 1)),
    "vmap of grad": lambda f: mapped(jax.grad(scalar(f), (0, 1)), 0),
    "transpose of vjp": lambda f: (
        lambda *a: jax.linear_transpose(jax.vjp(f, *a)[1], f(*a))(tuple(a))
    ),
    "hessian": lambda f: jax.hessian(scalar(f), (0, 1)),
    "jacrev of jacfwd": lambda f: jax.jacrev(jax.jacfwd(f, 1), (0, 1)),
    "jacrev of jacrev": lambda f: jax.jacrev(jax.jacrev(f, 0), (0, 1)),
}


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("name", ["rms_norm", "index_add"])
def test_a_transformation_gives_what_it_gives_for_the_twin(ops, name, transform):
    case, apply = CASES[name], TRANSFORMS[transform]
    got = jax.jit(apply(partial(case.call, ops)))(*case.inputs())
    assert_close(got, jax.jit(apply(case.twin))(*case.inputs()))


@pytest.mark.parametrize("name", ["kepler", "softmax", "relax"])
def test_second_derivatives_agree_with_finite_differences(ops, name):
    case = CASES[name]
    check_grads(jax.jit(partial(case.call, ops)), case.inputs(), order=2, eps=1e-6)


@pytest.mark.parametrize("name", ["memory", "kick"])
def test_hessian_products_equal_the_twins(ops, name):
    case = CASES[name]

    def product(function):
        return push_forward(lambda *a: pull_back(function, a), case.inputs())

    assert_close(product(partial(case.call, ops)), product(case.twin))


@pytest.mark.parametrize("outer", [jax.grad, jax.jacfwd])
def test_a_fourth_derivative_equals_the_twins(ops, outer):
    def fourth(function):
        return jax.jit(outer(jax.jacfwd(jax.jacfwd(jax.jacfwd(function)), 1)))(1.0, 0.4)

    def twin(mean, ecc):
        return mean + ecc * jnp.sin(mean) / (1 - ecc * jnp.cos(mean))

    assert_close(fourth(partial(ops.kepler, Steps=1)), fourth(twin))


def test_a_third_derivative_equals_the_twins(ops):
    def third(function):
        return jax.jit(jax.grad(jax.grad(jax.grad(function))))(1.0, 0.4)

    assert_close(third(partial(CASES["kepler"].call, ops)), third(CASES["kepler"].twin))
