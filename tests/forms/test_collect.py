"""Max and Min against `.at[]`, and List against Python's lists."""

import ctypes

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding, PartitionSpec

import ferrule

pytestmark = pytest.mark.simulated
RANDOM = np.random.default_rng(0)
X = jnp.asarray(RANDOM.integers(-8, 9, 200) / 4, jnp.float32)  # With many ties.
BINS = jnp.asarray(RANDOM.integers(0, 6, 200), jnp.int32)


def assert_equal(got, expected):
    for a, b in zip(*map(jax.tree.leaves, (got, expected)), strict=True):
        np.testing.assert_allclose(np.asarray(a, float), np.asarray(b, float), 1e-5, 1e-5)


def extremes(x, top):
    return top.at[BINS].max(x * x - 2), x.min()


@pytest.mark.parametrize("dtype", ["float32", "int8", "float16"])
def test_extremes_start_at_the_limit_of_their_type(ops, dtype):
    x = (4 * X).astype(dtype)
    lowest = jnp.iinfo(dtype).min if dtype == "int8" else -jnp.inf
    got = ops.extremes(x, BINS, n=7)
    assert got.top.dtype == dtype
    assert_equal(got, extremes(x, jnp.full(7, lowest, dtype)))


def test_a_nan_stays(ops):
    got = ops.extremes(jnp.array([1, -jnp.nan, 3]), jnp.array([0, 0, 1]), n=2)
    assert_equal(got, (np.array([np.nan, 7]), np.nan))


def test_ties_share_the_gradient_with_the_starting_value_too(ops):
    def derivatives(function):
        def loss(x, top):
            top, least = function(x, top)
            return (top**2 * jnp.arange(1, 8)).sum() + least

        args = X, jnp.array([2, 9, 0, 0, 2, 0, 5.0])
        return jax.jit(jax.value_and_grad(loss, (0, 1)))(*args), jax.jvp(loss, args, args)

    assert_equal(derivatives(lambda x, top: ops.extremes(x, BINS, top=top)), derivatives(extremes))


def pushed(x):
    return [item for v in x.ravel().tolist() for item in [v * v] * (v > 0) + [-v] * (v > 1)]


@pytest.mark.parametrize("cap", [0, 50, 300])
def test_a_list_keeps_the_order_of_the_invocations(ops, cap):
    twice, (items, count) = ops.positive(X.reshape(4, 50), cap=cap)
    assert (count, items.tolist()) == (len(pushed(X)), (pushed(X) + [0] * cap)[:cap])
    assert_equal(twice.ravel(), 2 * X)


def test_the_gradient_follows_the_items_that_were_kept(ops):
    slopes = jax.grad(lambda x: ops.positive(x, cap=3).kept.items @ jnp.array([1, 10, 100.0]))
    assert slopes(jnp.array([-1, 0.5, 3, 2])).tolist() == [0, 1, 60 - 100, 0]


def test_each_mapped_member_has_its_own_list(ops):
    lists = jax.vmap(lambda x: ops.positive(x, cap=90).kept)(X.reshape(4, 50))
    for x, items, count in zip(X.reshape(4, 50), *lists, strict=True):
        assert items[:count].tolist() == pushed(x)


@pytest.mark.parametrize(("n", "cap"), [(100, 40), (9000, 3)])
def test_bins_keep_their_first_items_and_count_all(ops, n, cap):
    x = jnp.arange(2.0 * n).reshape(n, 2)
    bins = np.where(np.arange(n) < n - 2, np.arange(n) % 3, 4).astype(np.int32)
    (items, count), back = jax.vjp(lambda x: ops.by_bin(x, bins, bins=5, cap=cap), x)
    expected, kept = np.zeros((5, cap, 2)), np.zeros((n, 2))
    for b in range(5):
        own = np.flatnonzero(bins == b)[:cap]
        expected[b, : len(own)], kept[own] = 3 * x[own], 1
    assert_equal((items, count), (expected, np.bincount(bins)))
    seeds = type(ops.by_bin(x, bins, bins=5, cap=cap))(items, np.zeros(5, jax.dtypes.float0))
    assert_equal(back(seeds), 9 * x * kept)


def test_ranking_by_a_sort_agrees_with_ranking_in_turn():
    from ferrule._ops import collecting

    counts = jnp.arange(7)
    assert_equal(collecting._by_sorting(counts, BINS), collecting._in_turn(counts, BINS))


def test_a_bin_out_of_range_fails_the_call(ops, finish):
    with pytest.raises(jax.errors.JaxRuntimeError, match="index 5 is out of range"):
        finish(ops.by_bin(jnp.ones((1, 2)), jnp.array([5]), bins=5, cap=2))


@pytest.mark.parametrize("axis", [jax.sharding.AxisType.Auto, jax.sharding.AxisType.Explicit])
def test_shards_collect_as_one_device_does(ops, axis):
    def both(x):
        return ops.positive(x, cap=120).kept, ops.extremes(x, BINS, n=7)

    mesh = jax.sharding.Mesh(jax.devices(), ("x",), axis_types=(axis,))
    assert_equal(jax.jit(both)(jax.device_put(X, NamedSharding(mesh, PartitionSpec("x")))), both(X))


def test_bins_are_mapped_over_an_explicit_axis(ops):
    x, bins = X.reshape(2, 50, 2), BINS[:50]
    mesh = jax.sharding.Mesh(jax.devices()[:2], ("x",), axis_types=(AxisType.Explicit,))
    with jax.set_mesh(mesh):
        sharded = jax.device_put(x, NamedSharding(mesh, PartitionSpec("x")))
        items, count = jax.vmap(lambda x: ops.by_bin(x, np.asarray(bins), bins=6, cap=1))(sharded)
    firsts = np.unique(np.asarray(bins), return_index=True)[1]
    assert_equal((items, count), (3 * x[:, firsts, None], np.tile(np.bincount(bins), (2, 1))))


def test_an_extreme_has_its_gradient_past_a_rule_and_a_stop(ops):
    x = jnp.linspace(-2, 3, 99)  # Their products are not exact.
    assert_equal(jax.grad(lambda x: ops.ruled(x).sum())(x), 3 * x * x + 2)


def test_an_extreme_that_is_built_as_written_has_no_gradient():
    top = ferrule.load_inline("""#include <ferrule/collect.h>
        FERRULE_KERNEL void top(ferrule::In<float> x, ferrule::Max<float> y) {
          try { if (x > 9) throw 1; } catch (int) { return; }
          y.update(x);
        }""").top
    with jax.default_device("cpu"):
        assert top(X) == X.max()
        with pytest.raises(ferrule.CompileError, match="Max or a Min and is built as written"):
            jax.grad(top)(X)


def test_the_gradient_of_an_extreme_prints_once(ops, capfd, finish):
    assert finish(jax.grad(ops.loud)(2.5)) == 1
    ctypes.CDLL(None).fflush(None)
    assert capfd.readouterr().out == "x is 2.5\n"


@pytest.mark.parametrize("form", ["Max", "List"])
def test_a_collection_of_bool_is_refused_by_its_own_name(form):
    with pytest.raises(ferrule.CompileError, match=f"a {form} cannot hold bool"):
        ferrule.load_inline(
            f'#include <ferrule/collect.h>\nFERRULE_KERNEL void f(ferrule::{form}<bool, "n">y) {{}}'
        )


def test_the_checker_finds_no_fault_in_an_extreme(ops):
    ferrule.check(lambda x: ops.extremes(x, BINS[:9], n=6).least, jnp.arange(9.0)).assert_ok()


def test_a_kernel_that_pushes_otherwise_when_it_runs_again_fails_the_call():
    op = ferrule.load_inline("""#include <ferrule/collect.h>
        #include <cstdlib>
        FERRULE_KERNEL void some(ferrule::Index<"n"> i, ferrule::In<float, "n"> x,
                                 ferrule::List<float, "12"> kept) {
          if (std::rand() % 2) kept.push(x(i));
        }""").some
    with jax.default_device("cpu"), pytest.raises(Exception, match="must push alike each time"):
        jax.block_until_ready(op(np.arange(200.0)))


def test_a_list_is_exported_for_any_length(ops):
    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), jnp.float32)
    exported = ferrule.export(jax.jit(lambda x: ops.positive(x, cap=300).kept.items))(shape)
    assert exported.call(X).tolist() == (pushed(X) + [0] * 300)[:300]
