"""A large gradient first runs without the guards of its products, and again if that gives NaN."""

import jax
import numpy as np
import pytest

from lanes.mechanisms import compiled

WEIGHTS = np.arange(1, 71)


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16"])
@pytest.mark.parametrize("mode", ["jvp", "vjp"])
def test_zero_outweighs_infinity_in_any_call_of_a_series(kernel, mode, dtype):
    roots, weights = kernel("roots", setting=""), WEIGHTS.astype(dtype)

    # The Jacobian is diagonal, so both modes give the same.
    def derivative(x, seed):
        if mode == "jvp":
            return jax.jvp(lambda x: roots(x, weights), (x,), (seed,))[1]
        return jax.vjp(lambda x: roots(x, weights), x)[1](seed)[0]

    with jax.enable_x64():
        x, seed = np.full(2001, 4, dtype), np.ones(2001, dtype)
        assert ("launch<false" in compiled(derivative, x, seed)[0]) == (mode == "vjp")
        run, slope = jax.jit(derivative), np.sqrt(WEIGHTS).sum() / 4
        # Enough calls lie between those with a zero for the runtime to be hasty again.
        for call in range(160):
            place = {2: 0, 3: 1000, 80: 2000, 159: 1999}.get(call)
            is_usual = np.arange(2001) != place
            np.testing.assert_allclose(
                run(x * is_usual, seed * is_usual),
                slope * is_usual,
                rtol=100 * np.finfo(dtype).eps,
            )


def test_a_nan_that_is_due_remains(kernel):
    roots, weights = kernel("roots", setting=""), np.float32(WEIGHTS)
    x = np.full(2001, 4, np.float32)
    x[7] = -1
    (gradient,) = jax.vjp(lambda x: roots(x, weights), x)[1](np.ones_like(x))
    np.testing.assert_array_equal(np.isnan(gradient), x < 0)
