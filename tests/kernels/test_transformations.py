"""Ops under JAX's control flow and debugging modes, and in place."""

import pickle
import re
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from arrays import assert_equal, whole

INDEX = np.int32([0, 0, 1, 1, 14])
pytestmark = pytest.mark.simulated

STEPS = 700


def program(madd, x):
    x, trail = jax.lax.scan(lambda carry, row: (madd(carry, 2.0, row), carry), x[0], x)
    x = jax.lax.cond(x.sum() > 0, lambda: madd(x, -1.0, 1.0), lambda: madd(x, 1.0, 3.0))
    return trail, jax.lax.while_loop(lambda v: v.min() < 99, lambda v: madd(v, 1.0, 50.0), x)


def test_control_flow_matches_jax_numpy(ops):
    x = jnp.asarray(whole(4, 3, 5))
    mapped = jax.jit(jax.vmap(program, (None, 0)), static_argnums=0)
    assert_equal(mapped(ops.madd, x), mapped(lambda a, b, c: a * b + c, x))
    with jax.disable_jit():
        assert_equal(program(ops.madd, x[0]), program(lambda a, b, c: a * b + c, x[0]))


def test_disable_jit_takes_python_scalars_and_numpy_arrays(ops):
    with jax.disable_jit():
        assert_equal(ops.madd(whole(3), 2, 0.5), whole(3) * 2 + 0.5)


def test_debug_nans_passes_numbers_and_stops_at_a_nan(ops):
    with jax.debug_nans(True):
        assert ops.madd(2.0, 3.0, 1.0) == 7
        with pytest.raises(FloatingPointError, match="ferrule"):
            jax.jit(ops.madd)(jnp.inf, 0.0, 1.0)


def test_python_threads_share_an_op(ops):
    def work(seed):
        x = whole(40, 1 + seed % 3, seed=seed)
        for _ in range(20):
            assert_equal(ops.differences(x), np.diff(x))

    with ThreadPoolExecutor(8) as pool:
        assert len(list(pool.map(work, range(16)))) == 16


def test_ops_and_their_results_survive_pickling(ops):
    restored = pickle.loads(pickle.dumps(ops))
    result = pickle.loads(pickle.dumps(restored.grid_sums(whole(2, 3))))
    assert jax.tree.structure(result) == jax.tree.structure(ops.grid_sums(whole(2, 3)))
    assert_equal(result.columns, whole(2, 3).sum(0))


def add_with_jnp(rows, index, table):
    return table.at[index].add(rows)


def in_turn(first, unrolled):
    def run(table, rows, index):
        def step(_, carried):
            return add_with_jnp(rows, index, first(rows, index, table=carried))

        return jax.lax.fori_loop(0, STEPS, step, table, unroll=unrolled)

    return run


@pytest.mark.parametrize("unrolled", [False, True], ids=["loop", "unrolled"])
def test_700_steps_in_turn_with_jax_numpy_are_exact(ops, unrolled):
    table, rows, index = jnp.asarray(whole(15, 10)), jnp.ones((5, 10)), jnp.asarray(INDEX)
    expected = jax.jit(in_turn(add_with_jnp, False))(table, rows, index)
    assert_equal(expected, whole(15, 10) + 2 * STEPS * np.bincount(INDEX)[:, None])
    run = jax.jit(in_turn(ops.index_add, unrolled))
    for _ in range(10):
        assert_equal(run(table, rows, index), expected)
    assert_equal((table, rows, index), (whole(15, 10), np.ones((5, 10)), INDEX))


@pytest.mark.parametrize(("donated", "copies"), [((0,), 0), ((), 1)])
@pytest.mark.parametrize("form", ["once", "loop"])
def test_table_is_copied_only_to_spare_the_callers(ops, form, donated, copies):
    def once(table, rows, index):
        return ops.index_add(rows, index, table=table)

    function = once if form == "once" else in_turn(ops.index_add, False)
    lowered = jax.jit(function, donate_argnums=donated).lower(whole(999, 10), whole(5, 10), INDEX)
    compiled = lowered.compile()
    assert len(re.findall(r"f32\[(?:1,)?999,10\]\S* copy\(", compiled.as_text())) == copies
    assert compiled.memory_analysis().temp_size_in_bytes < 999 * 10 * 4


def test_broadcasting_and_vmap_make_no_array_real(ops):
    mapped = jax.vmap(ops.gain_dot, (0, None, None))
    lowered = jax.jit(mapped).lower(whole(6, 1, 500), whole(7, 500), 2.0)
    assert lowered.compile().memory_analysis().temp_size_in_bytes < 500 * 4
