"""The CPU's loop for kernels that the compiler does not take visits each point, and adds well."""

from pathlib import Path

import jax
import numpy as np
import pytest

import ferrule


@pytest.fixture(scope="module")
def ops():
    with jax.default_device(jax.devices("cpu")[0]):
        yield ferrule.load(Path(__file__).with_name("as_written.cc"))


@pytest.mark.filterwarnings("error::UserWarning")
def test_each_point_of_each_member_runs_once(ops):
    x = np.random.default_rng(0).integers(0, 9, (7, 33, 35, 37), dtype=np.int32)
    y, total = jax.vmap(ops.number)(x)
    i, j, k = np.indices(x.shape[1:])
    np.testing.assert_array_equal(y, x + 10000 * i + 100 * j + k)
    np.testing.assert_array_equal(total, x.sum((1, 2, 3)))


def test_a_long_sum_keeps_its_precision(ops):
    x = np.random.default_rng(0).uniform(0.09, 0.11, 4_000_000).astype(np.float32)
    np.testing.assert_allclose(ops.add_up(x), x.sum(dtype=np.float64), rtol=2e-5)


@pytest.mark.parametrize("n", [1, 31, 32, 100])
def test_a_teams_reductions_take_each_term_once(ops, n):
    x = np.random.default_rng(n).integers(-99, 99, n).astype(np.float32)
    np.testing.assert_array_equal(ops.reduce(x), [x.sum(), x.min(), x.max()])
