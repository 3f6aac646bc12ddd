"""What CUDA does in its own way gives the same results as the CPU."""

from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from arrays import assert_equal
from ferrule._jax import workspace

pytestmark = pytest.mark.simulated

SOURCE = Path(__file__).with_name("kernels.cc")


def integers(*shape, below=10, dtype=np.int32):
    return np.random.default_rng(len(shape)).integers(below, size=shape).astype(dtype)


@pytest.mark.parametrize("n", [0, 1, 33, 700, 20_000])
def test_a_team_adds_once_outside_its_lambdas(ops, n):
    x = integers(3, n)
    total, parts = ops.tally(x)
    assert_equal(total, np.int32(3000 - x.sum()))
    assert_equal(parts, np.int32([x.sum(), 3]))


def test_a_team_may_overwrite_what_it_has_just_read(ops):
    x = integers(2, 900, dtype=np.float32) + 1
    assert_equal(ops.rebase(x), x - x[:, :1])


def test_tiles_that_live_together_are_apart(ops):
    x = integers(2, 320, below=1000, dtype=np.float32)
    pieces = x.reshape(2, 5, 64)
    assert_equal(ops.mirror(x), (pieces[..., ::-1] + pieces[:, :1]).reshape(x.shape))


def test_one_threads_failure_stops_its_whole_team(ops, finish):
    table = integers(4, 500, dtype=np.float32)
    for _ in range(2):  # The second time, JAX has the call in its cache.
        with pytest.raises(jax.errors.JaxRuntimeError, match="pick_row: the row must exist"):
            finish(ops.pick_row(table, np.int32([1, 2**31 - 1, 0])))
        assert_equal(finish(ops.pick_row(table, np.int32([3, 1, 1]))), table[[3, 1, 1]])


@pytest.mark.parametrize("dtype", ["int8", "uint16", "bfloat16", "int64", "complex64"])
def test_sums_wrap_around_or_round_once(ops, dtype):
    with jax.enable_x64(True):
        values = integers(5000, below=100, dtype=np.int64) * {
            "int64": -(2**40),
            "complex64": 1 + 2j,
        }.get(dtype, 1)
        x, bin = jnp.asarray(values).astype(dtype), integers(5000, below=3)
        total, bins = ops.add_up(x, bin, total=jnp.asarray(7, dtype))
        assert_equal(total, (values.sum() + 7).astype(jnp.dtype(dtype)))
        assert_equal(bins, np.array([-values[bin == i].sum() for i in range(3)]).astype(x.dtype))


def weigh(x, weight):
    h, w = x.shape[-2:]
    return x * weight[..., None, None] + (100 * np.arange(h)[:, None] + np.arange(w)).astype("i")


@pytest.mark.parametrize("shape", [(40, 1, 1), (9, 3, 5), (3, 13, 11), (5, 130, 70), (2, 0, 3)])
def test_each_mapped_member_keeps_its_own_scalar_sum(ops, shape):
    x, weight = integers(*shape), integers(shape[0])
    y, total = jax.vmap(ops.weigh)(x, weight)
    assert_equal(y, weigh(x, weight))
    assert_equal(total, weigh(x, weight).sum(axis=(1, 2), dtype=np.int32))


@pytest.mark.parametrize("defines", [[], ["FERRULE_CUDA_NARROW_LIMIT=0"]], ids=["32", "64"])
@pytest.mark.parametrize("rank", [2, 4, 7])
def test_batch_axes_that_broadcast_in_turn(load, rank, defines):
    lengths = [3, 2, 5, 2, 3, 2, 7][:rank]
    x = integers(*(n if axis % 2 else 1 for axis, n in enumerate(lengths)), 3, 7)
    weight = integers(*(1 if axis % 2 else n for axis, n in enumerate(lengths)))
    y, total = load(SOURCE, defines=defines).weigh(x, weight)
    assert_equal(y, weigh(x, weight))
    assert total == weigh(x, weight).sum()


def test_a_large_elementwise_call_covers_its_ragged_end(ops):
    x, y = integers(2, 2**20 + 777, dtype=np.float32)
    after, before, count = ops.step(3.0, x, y)
    assert_equal(after, y + 3 * x)
    assert_equal(before, y)
    assert count == (x > 0).sum()


def test_an_input_that_is_also_updated_in_place_keeps_its_value(ops):
    shift = jax.jit(lambda x: ops.shift_in(x, x), donate_argnums=0)
    assert_equal(shift(jnp.arange(5.0)), np.float32([0, 0, 1, 2, 3]))


@pytest.mark.parametrize("limit", [0, 5_000, 100_000, 1 << 28])
def test_invocations_take_turns_with_the_scratch_that_fits(ops, monkeypatch, limit):
    monkeypatch.setattr(workspace, "_MAX_SCRATCH_BYTES", limit)
    x = integers(1000 + limit % 7, 9, dtype=np.float32)
    assert_equal(jax.jit(partial(ops.reverse, pad=101))(x), x[:, ::-1])


def test_text_of_any_length_reaches_the_kernel(ops):
    text = "".join(chr(33 + i % 90) for i in range(6000))
    at = np.int32([0, 1023, 1024, 5999])
    codes = np.int32([ord(text[i]) for i in at])
    assert_equal(ops.letter(at, text=text, mode="negate"), -codes)
    assert_equal(ops.letter(at, text=text, mode="negatf"), codes + 12345)


def test_a_checked_build_names_the_array_at_once(load):
    checked = load(SOURCE, checked=True)
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"mirror: index \d+ is out of .* of x"):
        jax.block_until_ready(checked.mirror(np.zeros(70, np.float32)))
