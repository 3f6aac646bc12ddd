"""Types, zeros, NaNs, and what is refused."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ferrule
from derivative_cases import CASES, assert_close, pull_back


def test_integers_have_float0_tangents(ops):
    _, tangents = jax.jvp(ops.halve, (2.0, 1.0), (1.0, 0.0))
    assert tangents.count.dtype == jax.dtypes.float0
    total = jax.grad(lambda *a: ops.index_add(*a, n=2).sum(), (0, 1), allow_int=True)
    by_rows, by_index = total(jnp.ones((3, 2)), jnp.zeros(3, jnp.int32))
    assert (by_rows == 1).all()
    assert by_index.dtype == jax.dtypes.float0


@pytest.mark.parametrize("mode", [jax.grad, jax.jacfwd])
def test_a_singularity_that_nothing_depends_on_gives_no_nan(ops, mode):
    def differentiate(function):
        return jax.jit(mode(function))

    def mixed(x, y):
        return ops.mixed(x, y, 3, np.float32(2))

    x, zero = jnp.float32(2), jnp.float64(0)
    assert differentiate(lambda x: mixed(x, zero).wide)(x) == 0  # sqrt(0) is not differentiated.
    assert differentiate(lambda y: mixed(x, y).narrow)(zero) == 4  # Its result is not used.
    assert differentiate(lambda y: ops.halve(2.0, y).root)(-1.0) == 0  # Its branch is not taken.


def test_each_type_parameter_keeps_its_type(ops):
    def wide(x, y):
        return ops.mixed(x, y, 3, np.float32(2)).wide

    by_x, by_y = jax.grad(wide, (0, 1))(jnp.float32(2), jnp.float64(4))
    assert (by_x.dtype, by_y.dtype, by_x, by_y) == (jnp.float32, jnp.float64, 6, 1.5)


def test_a_16_bit_gradient_is_summed_in_float32(ops):
    x, weight = jnp.ones((600, 3), jnp.bfloat16), jnp.ones(3, jnp.bfloat16)
    got = jax.grad(lambda w: ops.rms_norm(x, w, eps=0.0).astype(jnp.float32).sum())(weight)
    assert got.dtype == jnp.bfloat16
    assert (got == 600).all()  # In bfloat16, counting stops at 256.


def test_a_static_value_reaches_the_derivative(ops):
    assert jax.grad(lambda x: ops.halve(x, 1.0, limit=1.5).rest)(4.0) == 0.25


@pytest.mark.parametrize("shape", [(0, 3), (2, 0)])
def test_empty_arrays_have_zero_gradients(ops, shape):
    inputs = [jnp.ones(shape), jnp.ones(shape[1])]
    _, gradients = pull_back(partial(CASES["rms_norm"].call, ops), inputs)
    assert_close(gradients, [0 * x for x in inputs])


def test_a_gradient_runs_after_export(ops, platform):
    case = CASES["rms_norm"]
    gradient = jax.jit(jax.grad(lambda *a: jnp.sin(case.call(ops, *a)).sum(), (0, 1)))
    x, weight = case.inputs()
    rows = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, 3"), x.dtype)
    stored = ferrule.export(gradient)(rows, weight).serialize()
    assert_close(jax.export.deserialize(stored).call(x, weight), gradient(x, weight))


def _fifth(function):
    for _ in range(5):
        function = jax.jacfwd(function)
    return jax.eval_shape(function, 1.0)


REFUSED = {
    "on_host: has no derivative": lambda ops: jax.grad(ops.on_host)(1.0),
    "kepler: derivatives are built up to order 4": (
        lambda ops: _fifth(lambda x: ops.kepler(x, 0.1))
    ),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_missing_derivative_is_an_error_with_a_remedy(ops, message):
    with pytest.raises(TypeError, match=f"{message}.*with_derivatives"):
        REFUSED[message](ops)


def test_a_double_in_a_kernel_keeps_the_derivative(ops):
    assert ops.leaky(3.0) == 9
    assert jax.grad(ops.leaky)(3.0) == 6


def test_concrete_floats_have_derivatives(ops):
    one = jnp.float32(1)
    assert jax.grad(ops.concrete)(one) == 2
    assert jax.grad(lambda gain: ops.mixed(2.0, 3.0, 3, gain).narrow)(one) == 6
    assert jax.grad(lambda gain: ops.mixed(1.0, 1.0, 3, gain).wide)(one) == 0
    assert jax.grad(lambda x: ops.mixed(x, 1.0, 3, 1.0).rounded)(one) == 1


def test_a_complex_kernel_has_a_tangent(ops):
    assert jax.jvp(ops.rotate, (1j,), (1j,)) == (-1, -2)
