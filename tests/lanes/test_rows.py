"""Kernels that walk along their own rows run by lanes, on staged copies of the rows."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
import scipy.special

random = np.random.default_rng(0)
QUICK = ["-O1"]


def check_walk(run, dtype, members, n):
    x, pairs, partial = (random.integers(0, 4, (members, *shape)) for shape in ((n,), (2, n), (n,)))
    got = run(x.astype(dtype), pairs.astype(dtype), partial.astype(dtype))
    sums = x.cumsum(-1)
    expected = (
        partial + x % 2 * (pairs[:, 0] - pairs[:, 1]),
        np.take_along_axis(sums, x % n, -1),
        sums[:, -1],
    )
    for mine, theirs in zip(got, expected, strict=True):
        np.testing.assert_array_equal(mine, theirs.astype(dtype))


@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.float16])
def test_rows_of_every_length_and_gangs_of_every_count(by_lanes, dtype):
    shapes = [(8 + n, n) for n in (1, 2, 3, 4, 5, 7, 8, 9, 13, 24)] + [(67, 65), (37, 259)]
    with jax.enable_x64():
        for members, n in shapes:
            check_walk(lambda *a: by_lanes("rows.cc", "walk", *a, flags=QUICK), dtype, members, n)


@pytest.mark.parametrize("n", [3, 6])
def test_short_rows_of_a_length_that_the_build_knows(by_lanes, n):
    check_walk(lambda *args: by_lanes("rows.cc", "walk", *args, flags=QUICK), np.int32, 30_011, n)


def test_a_large_call_of_a_recurrence_chooses_lanes(find):
    op = find("rows.cc", "thomas")
    diagonal, right = (3 + random.random((2, 1403, 101))).astype(np.float32)
    assert "side by side: diagonal, right, x" in str(op.explain(diagonal, right))
    got = op(diagonal, right)
    for row in (0, 31, 32, 1402):
        bands = np.stack([np.ones(101), diagonal[row], np.ones(101)])
        expected = scipy.linalg.solve_banded((1, 1), bands, right[row])
        np.testing.assert_allclose(got[row], expected, rtol=1e-5)


def test_rows_too_long_to_stage_run_in_turn(find):
    op = find("rows.cc", "thomas")
    diagonal = jnp.full((16, 200_000), 4, jnp.float32)
    assert "take over 16 MiB" in str(op.explain(diagonal, diagonal))
    np.testing.assert_allclose(op(diagonal, diagonal + 2)[:, 20:-20], 1, rtol=1e-6)


def test_a_row_that_is_only_glanced_at_is_not_staged(find):
    rows = jax.ShapeDtypeStruct((1000, 1000), np.float32)
    said = str(find("rows.cc", "glance").explain(rows, steps=3))
    assert "staged" not in said.partition("its gradient")[0]


def test_each_lane_runs_a_whole_team_if_its_rows_are_short(find):
    op, x = find("rows.cc", "softmax"), random.normal(-1, 1, (14_003, 10)).astype(np.float32)
    assert "batch members at a time" in str(op.explain(x))
    y, largest = op(x)
    np.testing.assert_array_equal(largest, x.max(-1))
    expected = scipy.special.softmax(x, -1) * (x.max(-1, keepdims=True) >= 0)
    np.testing.assert_allclose(y, expected, rtol=2e-6)


@pytest.mark.parametrize("m", [32, 45])
def test_the_rows_at_a_grids_points_are_staged(by_lanes, m):
    a, b = (random.integers(-9, 9, (rows, 19)).astype(np.float32) for rows in (3, m))
    expected = np.pad(a @ b.T, ((0, 0), (0, 1))) + np.pad(b.sum(-1), (1, 0))
    np.testing.assert_array_equal(by_lanes("rows.cc", "products", a, b, flags=QUICK), expected)
