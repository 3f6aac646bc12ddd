"""A result that became an integer by promotion does not lose a fraction in silence."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ferrule
from ferrule import In, Out

STORES = {
    "all": lambda x, y: y.__setitem__(..., x / 2),
    "an element of a slice": lambda x, y: y[1:].__setitem__(0, x[1] / 2),
    "fill": lambda x, y: y.fill(x[1] / 2),
}


@pytest.mark.parametrize("store", STORES.values(), ids=STORES)
def test_a_fraction_is_refused_and_a_whole_float_is_stored(store):
    halve = ferrule.callback(x=In("n"), y=Out("n"))(store)
    with jax.default_device("cpu"):
        assert (halve(jnp.array([2, 6]))[1], halve(jnp.array([2.0, 3.0]))[1]) == (3, 1.5)
        with pytest.raises(jax.errors.JaxRuntimeError, match="lose a fraction; pass floats"):
            halve(jnp.array([2, 3])).block_until_ready()


def test_a_declared_integer_truncates_and_a_result_may_be_returned():
    halve = ferrule.callback(x=In("n"), y=Out("n", dtype=jnp.int32))(STORES["all"])
    negate = ferrule.callback(x=In("n"), y=Out("n"))(lambda x, y: np.negative(x, out=y))
    with jax.default_device("cpu"):
        assert negate(halve(jnp.array([2, 5]))).tolist() == [-1, -2]
