"""Lanes load and add runs of neighbouring elements at once, and add themselves up together."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from lanes.mechanisms import MODES, OLDER_MACHINES, arrays, check

MEMBERS = (1 << 17) + 13


def starts(low, high):
    """In the first half neighbours meet or overlap, and in the second they seldom do."""
    drawn = np.random.default_rng(0).integers(low, high, MEMBERS, dtype=np.int32)
    drawn[: MEMBERS // 2].sort()
    return drawn


def check_pick(pick, mode, count, length, dtype=np.float32):
    at = starts(-1, length - count + 1)

    def twin(table):
        return jnp.where(at >= 0, sum((k + 1) * table[at + k] for k in range(count)), 0)

    table = arrays((length,), dtype=dtype)
    code, _ = check(mode, lambda table: pick(at, table, Count=count), twin, *table)
    assert ("add_runs" if mode == "vjp" else "load_runs") in code


@pytest.mark.parametrize("count", [3, 2, 4, 7])
@pytest.mark.parametrize("mode", MODES)
def test_runs_from_the_very_start_to_the_very_end(kernel, mode, count):
    check_pick(kernel("pick"), mode, count, 101)


@pytest.mark.parametrize("mode", ["value", "vjp"])
def test_a_table_no_longer_than_its_run(kernel, mode):
    check_pick(kernel("pick"), mode, 3, 3)


@pytest.mark.parametrize("dtype", ["float64", "complex64", "int32"])
def test_runs_of_each_type(kernel, dtype):
    with jax.enable_x64():
        for mode in ["value"] if dtype == "int32" else ["value", "vjp"]:
            check_pick(kernel("pick"), mode, 3, 101, jnp.dtype(dtype))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("machine", OLDER_MACHINES)
def test_runs_on_older_machines(kernel, machine, dtype):
    pick = kernel("pick", machine=machine)
    with jax.enable_x64():
        for mode in ("value", "vjp"):
            check_pick(pick, mode, 4, 101, jnp.dtype(dtype))


@pytest.mark.parametrize("length", [101, 1, 2])
def test_neighbours_that_are_taken_only_if_they_exist(kernel, length):
    pick, at = kernel("pick_to_the_end"), starts(0, length)

    def twin(table):
        padded = jnp.pad(table, 1)
        return table[at] + 2 * padded[at + 2] + 3 * padded[at]

    code, _ = check("value", lambda table: pick(at, table), twin, arrays((length,))[0] + 3)
    assert length == 1 or "load_runs" in code


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_runs_are_added_to_a_starting_value(kernel, dtype):
    spread, at = kernel("spread"), starts(0, 999)

    def twin(x, bins):
        return bins + sum(jnp.zeros(1001).at[at + k].add((k + 1.0) * x) for k in range(3))

    args = arrays((MEMBERS,), (1001,), dtype=dtype)
    code, _ = check("value", lambda x, bins: spread(at, x, bins=bins), twin, *args)
    assert "add_runs" in code


def test_a_run_that_leaves_a_sum_fails(kernel):
    x, bins = arrays((MEMBERS,), (1001,))
    for bad in (-1, 999):
        at = starts(0, 999)
        at[-1] = bad
        with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match="out of range"):
            jax.block_until_ready(kernel("spread")(at, x, bins=bins))


def check_moments(op, mode, dtype):
    def twin(x, centres):
        gap = x[:, None] - centres
        terms = jnp.stack(jnp.broadcast_arrays(x[:, None], gap, gap * x[:, None]), -1)
        return jnp.where((gap == 1)[..., None], 0, terms).sum(0)

    with jax.enable_x64():
        check(mode, op, twin, *arrays((2001,), (70,), dtype=dtype))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("mode", ["value", "jvp"])
def test_sums_over_the_running_lanes_leave_out_the_idle_ones(kernel, mode, dtype):
    check_moments(kernel("moments"), mode, dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("machine", OLDER_MACHINES)
def test_sums_over_lanes_on_older_machines(kernel, machine, dtype):
    check_moments(kernel("moments", machine=machine), "value", dtype)
