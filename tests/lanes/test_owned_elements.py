"""What a point of an Index owns is staged by rows, and a Sum of such elements needs no copies."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from lanes.mechanisms import MODES, OLDER_MACHINES, arrays, check, compare


def sums_without_copies(code):
    """Their places among the arrays of the call."""
    (marks,) = re.findall(r'FERRULE_ENTRY\(entry\) = .*"\d*", "(\d*)"', code)
    return [place for place, mark in enumerate(marks) if mark == "1"]


def running(x, gain):
    return jnp.cumsum(x * gain, -1, dtype=x.dtype)


def check_update(update, mode, length, dtype=np.float32):
    def op(x, state, sums):
        return tuple(update(x, state, sums=sums))

    def twin(x, state, sums):
        partial = jnp.cumsum(x, -1, dtype=x.dtype)
        return state + jnp.where(x > 0, partial, 0), sums + partial

    code, _ = check(mode, op, twin, *arrays(*[(403, length)] * 3, dtype=dtype))
    assert re.search("(restage|write)<Move::add", code)
    assert sums_without_copies(code)


@pytest.mark.parametrize("length", [11, 3, 8, 70])
@pytest.mark.parametrize("mode", MODES)
def test_rows_are_updated_and_added_to_their_starting_values(kernel, mode, length):
    check_update(kernel("update"), mode, length)


@pytest.mark.parametrize("length", [11, 3])
@pytest.mark.parametrize("dtype", ["float64", "bfloat16", "float16", "int8", "int64"])
def test_rows_of_each_type(kernel, dtype, length):
    with jax.enable_x64():
        check_update(kernel("update"), "value", length, jnp.dtype(dtype))


@pytest.mark.parametrize("length", [11, 3])
@pytest.mark.parametrize("machine", OLDER_MACHINES)
def test_rows_on_older_machines(kernel, machine, length):
    check_update(kernel("update", machine=machine), "vjp", length)


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
@pytest.mark.parametrize("mode", ["value", "vjp"])
def test_rows_that_a_point_owns_and_rows_that_its_column_shares(kernel, mode, dtype):
    args = arrays((5, 203, 11), (203, 11), dtype=dtype)
    code, _ = check(mode, kernel("running"), running, *args)
    assert code.count("restage<Move::add" if mode == "vjp" else "Move::in") == 2


@pytest.mark.parametrize("axes", [(0, None), (None, 0)], ids=str)
def test_the_gradient_of_rows_that_a_batch_shares(kernel, axes):
    shapes = [(5, 203, 11), (203, 11)]
    shapes[axes.index(0)] = (3, *shapes[axes.index(0)])
    op = jax.vmap(kernel("running"), axes)
    code, _ = check("vjp", op, jax.vmap(running, axes), *arrays(*shapes))
    assert re.search("(restage|write)<Move::add", code)


def test_small_calls_with_rows_of_any_length(kernel):
    for shape in [(2, 37, 0), (0, 37, 5), (1, 4, 1), (3, 33, 7), (2, 65, 17)]:
        compare("vjp", kernel("running"), running, *arrays(shape, shape[1:]))


@pytest.mark.parametrize("members", [(), (3,)], ids=str)
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_sum_without_copies_beside_one_with_them(kernel, dtype, members):
    two_sums = kernel("two_sums", setting="")

    def op(x, own, shared):
        return tuple(two_sums(x, own=own, shared=shared))

    def twin(x, own, shared):
        x = x.reshape(-1, *own.shape).sum(0)
        return own + x, shared + x.sum(0)

    args = arrays((*members, 301, 203), (301, 203), (203,), dtype=dtype)
    code, _ = check("value", op, twin, *args)
    assert sums_without_copies(code) == [1]


# In these two, a thread that added zero to another's element would now and then undo its addition.


def test_a_row_is_not_staged_if_other_threads_add_to_its_other_elements(kernel):
    def twin(x):
        return jnp.cumsum(x, -1).swapaxes(0, 1)

    code, _ = check("value", kernel("turned"), twin, *arrays((4, 700, 64)))
    assert sums_without_copies(code) == [1]
    assert "restage<Move::add" not in code


def test_no_window_spans_the_elements_of_other_threads(kernel):
    def twin(x):
        return jnp.stack([x, x], 1)

    code, _ = check("value", kernel("twice"), twin, *arrays((20001, 5)))
    assert sums_without_copies(code) == [1]
    assert "Window<" not in code
