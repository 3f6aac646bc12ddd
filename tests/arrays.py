"""Seeded arrays, and comparisons of whole results."""

import jax
import numpy as np


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def whole(*shape, seed=0, low=-9, high=10, dtype=np.float32):
    """Small whole numbers, whose sums and products are exact in any order."""
    return np.random.default_rng([seed, *shape]).integers(low, high, shape).astype(dtype)


def assert_close(got, expected, tolerance=1e-5):
    for a, b in zip(jax.tree.leaves(got), jax.tree.leaves(expected), strict=True):
        assert np.shape(a) == np.shape(b)
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance)


def assert_equal(got, expected):
    assert_close(got, expected, tolerance=0)


def numpy_index_add(rows, index, table):
    rows, index = np.broadcast_arrays(rows, np.asarray(index)[..., None])
    result = np.array(table)
    if rows.size:
        np.add.at(result, index[..., 0].ravel(), rows.reshape(-1, rows.shape[-1]))
    return result
