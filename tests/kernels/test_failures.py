"""A failure inside a kernel fails the call, and leaves everything else as it was."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from arrays import assert_equal, floats, whole

pytestmark = pytest.mark.simulated

FAILED = jax.errors.JaxRuntimeError


@pytest.mark.parametrize("op", ["lookup", "lookup_sum"])
@pytest.mark.parametrize("place", [0, 777, 2999])
def test_failed_require_stops_before_the_access_that_it_guards(ops, finish, op, place):
    index = np.zeros((30, 100), np.int32)
    index.flat[place] = 2**31 - 1  # Far outside any mapped memory.
    with pytest.raises(FAILED, match=rf"{op}: the index must lie in the table.*ops\.cc:\d+"):
        finish(getattr(ops, op)(floats(4), index))
    assert finish(ops.lookup(floats(4), 2)) == floats(4)[2]


@pytest.mark.parametrize("index", [-1, 5, 2**31 - 1])
def test_sum_index_out_of_range_names_the_parameter(ops, finish, index):
    table = jnp.asarray(whole(5, 3))
    message = f"index_add: index {index} is out of range for axis 0 of table, which has length 5"
    with pytest.raises(FAILED, match=message):
        finish(ops.index_add(whole(3, 3), np.int32([0, index, 1]), table=table))
    assert_equal(table, whole(5, 3))


def test_failure_inside_a_loop_reaches_python(ops, finish):
    def walk(table):
        return jax.lax.scan(lambda i, _: (i + 1, ops.lookup(table, i)), 0, length=9)[1]

    with pytest.raises(FAILED, match="the index must lie in the table"):
        finish(jax.jit(walk)(floats(4)))
    assert finish(ops.lookup(floats(4), 2)) == floats(4)[2]


def test_calls_that_are_queued_behind_a_failure_do_not_fail_a_later_one(ops, finish):
    table, index = jnp.asarray(floats(4)), jnp.full(1 << 22, 4)
    for _ in range(5):
        with pytest.raises((FAILED, ValueError), match="the index must lie in the table"):
            finish([ops.lookup(table, index) for _ in range(20)])
        assert finish(ops.lookup(table, 2)) == table[2]
