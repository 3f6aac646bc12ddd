"""Shapes, broadcasting and `vmap`, against NumPy."""

from functools import partial

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

from arrays import assert_equal, numpy_index_add, whole


def batches(count):
    shapes = mutually_broadcastable_shapes(num_shapes=count, max_dims=4, min_side=0, max_side=5)
    return shapes.map(lambda drawn: drawn.input_shapes)


def filled(shapes, *dims):
    return [
        whole(*shape, *core, seed=i)
        for i, (shape, core) in enumerate(zip(shapes, dims, strict=True))
    ]


def gain_dot(x, w, gain):
    return gain * (x * w).sum(-1)


@given(batches(3))
def test_scalars_broadcast_as_in_numpy(ops, shapes):
    a, b, c = filled(shapes, (), (), ())
    assert_equal(ops.madd(a, b, c), a * b + c)


@given(batches(3), st.integers(0, 4))
def test_batch_axes_ahead_of_dims_broadcast(ops, shapes, n):
    arrays = filled(shapes, (n,), (n,), ())
    assert_equal(ops.gain_dot(*arrays), gain_dot(*arrays))


@given(batches(2), st.lists(st.integers(0, 3), min_size=3, max_size=3))
def test_members_with_an_index_broadcast(ops, shapes, lengths):
    m, k, n = lengths
    a, b = filled(shapes, (m, k), (k, n))
    assert_equal(ops.matmul(a, b), a @ b)


@given(batches(2))
def test_every_member_adds_into_one_sum(ops, shapes):
    rows, index = whole(*shapes[0], 2), whole(*shapes[1], low=0, high=3, dtype=np.int32)
    assert_equal(ops.index_add(rows, index, n=3), numpy_index_add(rows, index, np.zeros((3, 2))))


@pytest.mark.parametrize(
    "shapes",
    [
        [(3000, 3), (3,), (3000, 1)],
        [(70, 300), (70, 1), (300,)],
        [(9, 40, 11), (9, 1, 11), ()],
        [(50_000, 3), (3,), ()],
        [(300, 500), (300, 1), (500,)],
        [(140_001,), (), (140_001,)],
    ],
    ids=str,
)
def test_large_calls_broadcast_across_tiles_and_threads(ops, shapes):
    a, b, c = filled(shapes, (), (), ())
    assert_equal(ops.madd(a, b, c), a * b + c)


def test_builds_for_short_dims_stay_right_past_their_limit(ops, platform):
    for n in range(1, 11 if platform == "cpu" else 2):
        arrays = whole(140_000 // n, n), whole(n), whole(140_000 // n)
        assert_equal(ops.gain_dot(*arrays), gain_dot(*arrays))


def loop_map(function, axes):
    def mapped(*arrays):
        size = next(x.shape[a] for x, a in zip(arrays, axes, strict=True) if a is not None)
        members = (
            function(*(x if a is None else x.take(i, a) for x, a in zip(arrays, axes, strict=True)))
            for i in range(size)
        )
        return jax.tree.map(lambda *parts: np.stack(parts), *members)

    return mapped


def check_nested_vmaps(data, op, twin, shapes, make):
    """Adds up to three mapped axes, each at any place in any of the arguments."""
    shapes = list(shapes)
    for size in data.draw(st.lists(st.integers(1, 3), min_size=1, max_size=3)):
        choices = st.tuples(*(st.none() | st.integers(0, len(shape)) for shape in shapes))
        axes = data.draw(choices.filter(lambda drawn: any(a is not None for a in drawn)))
        shapes = [
            s if a is None else (*s[:a], size, *s[a:]) for s, a in zip(shapes, axes, strict=True)
        ]
        op, twin = jax.vmap(op, axes), loop_map(twin, axes)
    arrays = [maker(*shape) for maker, shape in zip(make, shapes, strict=True)]
    assert_equal(jax.jit(op)(*arrays), twin(*arrays))


@given(st.data())
def test_nested_vmap_takes_any_axes(ops, data):
    check_nested_vmaps(data, ops.gain_dot, gain_dot, [(2, 4), (4,), ()], [whole] * 3)


@given(st.data())
@pytest.mark.simulated
def test_vmap_gives_each_member_its_own_sum(ops, data):
    indices = partial(whole, low=0, high=3, dtype=np.int32)
    check_nested_vmaps(
        data,
        lambda rows, index, table: ops.index_add(rows, index, table=table),
        numpy_index_add,
        [(5, 2), (5,), (3, 2)],
        [whole, indices, whole],
    )


@given(st.data())
def test_vmap_gives_each_member_its_own_scalar_sum(ops, data):
    shapes = data.draw(st.sampled_from([[(), ()], [(70,), ()]]))
    check_nested_vmaps(data, ops.balance, lambda a, b: (a - b).sum(), shapes, [whole] * 2)


@given(st.data())
def test_vmap_gives_each_member_its_own_in_out(ops, data):
    check_nested_vmaps(
        data,
        lambda state, push: ops.advance(state, 0, push).state,
        lambda state, push: state + push[..., ::-1],
        [(4,), (2, 4)],
        [whole] * 2,
    )
