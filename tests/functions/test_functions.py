"""FERRULE_FUNCTION: parameters, failures, `parallel_for` and whole batches."""

from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ferrule
from processes import run_python

SOURCE = Path(__file__).with_name("functions.cc")


@pytest.fixture(scope="module")
def ops():
    return ferrule.load(SOURCE)


def integers(*shape, high=5, dtype=np.float32):
    return np.random.default_rng(sum(shape)).integers(0, high, shape).astype(dtype)


@pytest.mark.parametrize(("dtype", "power"), [(jnp.float32, 1), (jnp.bfloat16, 2)])
def test_every_kind_of_parameter_broadcasts(ops, dtype, power):
    x, gain = integers(3, 1, 4, high=3), integers(2, high=3)
    running, start = integers(4), integers(4)
    x_, gain_, running_, start_ = (jnp.asarray(a, dtype) for a in (x, gain, running, start))
    got = ops.every_kind(x_, gain_, running_, total=start_, mode="sub", shift=2, Power=power)
    prefix = 2 + np.cumsum(x * gain[:, None] ** power, -1)
    expected = running + prefix, prefix[..., -1], start - 2 * x.sum((0, 1)), 6
    for result, value in zip(got, expected, strict=True):
        np.testing.assert_array_equal(np.asarray(result, np.float32), value)
    np.testing.assert_array_equal(np.asarray(running_, np.float32), running)


def test_vmap_gives_each_member_its_own_sums(ops):
    x = integers(3, 2, 4)
    got = jax.vmap(ops.every_kind, (0, None, None))(x, 1.0, jnp.zeros(4))
    np.testing.assert_array_equal(got.total, x.sum(1))
    np.testing.assert_array_equal(got.members, [2, 2, 2])


def test_members_run_in_order_on_one_thread(ops):
    order = np.arange(200_000, dtype=np.int32).reshape(400, 500)
    np.testing.assert_array_equal(ops.ticket((order == 0).astype(np.int32)), order)


@pytest.mark.parametrize("in_loop", [False, True])
@pytest.mark.parametrize(
    ("way", "message"),
    [
        (1, "fail: the library said no"),
        (2, "fail: .*not a std::exception"),
        (3, r"fail: way must not be three .*functions.cc:\d+"),
        (4, "fail: index 2 is out of range for axis 0 of sum"),
    ],
)
def test_a_failure_unwinds_and_reaches_python(ops, way, message, in_loop):
    with pytest.raises(jax.errors.JaxRuntimeError, match=message):
        ops.fail(way, in_loop).block_until_ready()
    assert ops.guards(0) == 0
    np.testing.assert_array_equal(ops.fail(0, in_loop), [0, 1])


def test_the_code_can_catch_what_its_loop_threw(ops):
    np.testing.assert_array_equal(ops.catch_from_loop(np.int32([0, 999, 1000])), [0, 999, -1])


@pytest.mark.parametrize("shape", [(0, 3), (1, 1), (7, 3), (300, 2000)])
def test_loops_nest(ops, shape):
    a, b = integers(shape[0]), integers(shape[1])
    for _ in range(3):
        np.testing.assert_array_equal(ops.outer_product(a, b), np.outer(a, b))


def test_a_loop_uses_other_threads_if_there_are_any(ops):
    met, threads = ops.overlaps(0)
    assert met == (threads > 1)


def test_loops_end_on_one_core(ops):
    code = """
        import sys, jax, jax.numpy as jnp, ferrule
        ops = ferrule.load(sys.argv[1])
        step = lambda _, x: ops.outer_product(x, jnp.ones(500)).mean(1) + 1
        print(jax.jit(lambda x: jax.lax.fori_loop(0, 20, step, x))(jnp.zeros(500)).mean().round())
    """
    assert run_python(code, SOURCE, one_core=True).stdout == "20.0\n"


@pytest.mark.parametrize("own_threads", [False, True])
@pytest.mark.parametrize("k", [3, 20_000])
def test_any_thread_can_add_to_a_sum(ops, own_threads, k):
    weight, index = integers(2, 2, 5, 20_000), integers(2, 2, 5, 20_000, high=k, dtype=np.int32)
    bins, total = jax.vmap(partial(ops.histogram, k=k, own_threads=own_threads))(weight, index)
    expected = [np.bincount(i.ravel(), w.ravel(), k) for i, w in zip(index, weight, strict=True)]
    np.testing.assert_array_equal(bins, expected)
    np.testing.assert_array_equal(total, [-200_000 - 400_000j] * 2)


def test_a_sum_in_a_loop_has_the_same_bits_every_time(ops):
    weight = np.random.default_rng(0).normal(size=(64, 4000)).astype(np.float32)
    index = integers(64, 4000, high=3, dtype=np.int32)
    assert len({ops.histogram(weight, index, k=3).bins.tobytes() for _ in range(20)}) == 1


@pytest.mark.parametrize(
    ("x", "gain", "offset", "members"),
    [
        ((), (), (), 1),
        ((2, 3), (2, 3), (), 6),
        ((2, 1), (3,), (), 6),
        ((), (3000,), (), 3000),
        ((3,), (2, 1), (2, 1), 3),
        ((2, 3), (), (3,), 1),
        ((0, 3), (), (), 0),
    ],
)
def test_leading_dots_take_all_members_that_share_the_other_arrays(ops, x, gain, offset, members):
    x, gain, offset = integers(*x, 4), integers(*gain), integers(*offset, 4)
    got = ops.whole(x, gain, offset)
    np.testing.assert_array_equal(got.y, x * gain[..., None] + offset)
    assert (got.members == members).all()


@pytest.mark.parametrize(("axes", "members"), [((1, None, None), 10), ((None, None, 0), 2)])
def test_leading_dots_take_mapped_members_too(ops, axes, members):
    x = integers(2, 5, 4) if axes[0] else integers(2, 4)
    args = x, integers(2), integers(4) if axes[0] else integers(5, 4)
    got = jax.vmap(ops.whole, axes)(*args)
    twin = jax.vmap(lambda x, gain, offset: x * gain[:, None] + offset, axes)
    np.testing.assert_array_equal(got.y, twin(*args))
    assert (got.members == members).all()


def test_a_whole_batch_is_cut_where_mapped_members_have_their_own_sums(ops):
    x, y = integers(5, 2, 3), integers(3)
    assert ops.whole_sum(x, y) == ((x * y).sum(), 1)
    dot, calls = jax.vmap(ops.whole_sum, (0, None))(x, y)
    np.testing.assert_array_equal(dot, (x * y).sum((1, 2)))
    np.testing.assert_array_equal(calls, [1] * 5)


@pytest.mark.parametrize(
    ("declaration", "message"),
    [
        ("FERRULE_FUNCTION void f(In<float> x) {}", "no results.*make it an effect"),
        ("FERRULE_KERNEL void f(In<float> x) {}", "no results.*make it an effect"),
        ('FERRULE_FUNCTION void f(Sum<float, "...,2"> s) {}', "s: the dims of a Sum cannot start"),
    ],
)
def test_a_declaration_that_cannot_work_is_refused_at_load(declaration, message):
    with pytest.raises(ferrule.CompileError, match=message):
        ferrule.load_inline(f"using namespace ferrule;\n{declaration}")
