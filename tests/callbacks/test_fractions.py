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
    "add.at": lambda x, y: np.add.at(y, [1, 1], x[1] / 4),
    "flat": lambda x, y: y.flat.__setitem__(1, x[1] / 2),
    "all of flat": lambda x, y: setattr(y, "flat", x / 2),
    "put": lambda x, y: np.put(y, 1, x[1] / 2),
    "putmask": lambda x, y: np.putmask(y, x > 0, (x / 2).tolist()),
    "copyto": lambda x, y: np.copyto(y, x / 2, casting="unsafe"),
    "casting": lambda x, y: np.divide(x, 2, out=y, casting="unsafe"),
    "sum": lambda x, y: np.sum([x / 4, x / 4], axis=0, out=y),
    "mean": lambda x, y: np.mean([x, 0 * x], axis=0, out=y),
}


@pytest.mark.parametrize("store", STORES.values(), ids=STORES)
def test_a_fraction_is_refused_and_a_whole_float_is_stored(store):
    halve = ferrule.callback(x=In("n"), y=Out("n"))(store)
    with jax.default_device("cpu"):
        assert (halve(jnp.array([2, 6]))[1], halve(jnp.array([2.0, 3.0]))[1]) == (3, 1.5)
        with pytest.raises(jax.errors.JaxRuntimeError, match="lose a fraction; pass floats"):
            halve(jnp.array([2, 3])).block_until_ready()


def test_whole_numbers_are_updated_in_place_as_numpy_does():
    def update(x, y):
        y += x
        np.add.at(y, [0, 0], 1)
        y[1:] <<= 1
        np.bitwise_or.accumulate(y, out=y)
        np.multiply(y, 2.0, out=y, where=y > 4, casting="unsafe")

    x = np.int32([2, 3, 8])
    update(x, expected := np.zeros_like(x))
    with jax.default_device("cpu"):
        assert ferrule.callback(x=In("n"), y=Out("n"))(update)(x).tolist() == expected.tolist()


def test_a_declared_integer_truncates_and_a_result_may_be_returned():
    halve = ferrule.callback(x=In("n"), y=Out("n", dtype=jnp.int32))(STORES["all"])
    negate = ferrule.callback(x=In("n"), y=Out("n"))(lambda x, y: np.negative(x, out=y))
    with jax.default_device("cpu"):
        assert negate(halve(jnp.array([2, 5]))).tolist() == [-1, -2]


def test_flat_takes_values_of_any_shape_as_numpy_does():
    turn = ferrule.callback(x=In("m,n"), y=Out("m,n"))(lambda x, y: y.flat.__setitem__(..., x.T))
    x = np.arange(6, dtype=np.int32).reshape(2, 3)
    with jax.default_device("cpu"):
        assert turn(x).tolist() == x.T.reshape(2, 3).tolist()
