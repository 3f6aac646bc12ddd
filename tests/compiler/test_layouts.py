"""The compiler finds the length of each dim, and the record behind each pointer."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

pytestmark = pytest.mark.simulated


@pytest.fixture(scope="module")
def ops(load):
    return load(Path(__file__).parent / "layouts.cc")


def test_a_dim_that_is_a_minimum_or_a_maximum_has_its_whole_length(ops, finish):
    a, b = np.float32(np.arange(200).reshape(40, 5)), np.float32(np.arange(120).reshape(40, 3))
    wanted = np.pad((a[:, :3] * b)[:, ::-1], ((0, 0), (0, 2)))
    np.testing.assert_array_equal(ops.turned(a, b, 0), wanted)
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"index 5 .* which has length 5"):
        finish(ops.turned(a[0], b[0], 3))


def test_a_pointer_may_choose_its_record(ops):
    pairs = {"left": jnp.arange(4.0, dtype="float32"), "right": jnp.arange(4, dtype="int32")}
    got = ops.neighbour(pairs, jnp.int32([0, 0, 2, 2]), jnp.int32([0, 9, 0, 9]))
    assert got.tolist() == [0, 2, 4, 6]
