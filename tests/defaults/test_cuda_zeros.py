"""On CUDA each `Out`, `Scratch` and tile starts at zero, also in code that is built as written."""

from pathlib import Path

import numpy as np
import pytest

from arrays import assert_equal

pytestmark = [pytest.mark.simulated, pytest.mark.filterwarnings("ignore::UserWarning")]

X = np.float32([3, -1, 2, -4])


@pytest.fixture(scope="module")
def ops(load, platform):
    if platform == "cpu":
        pytest.skip("the source is for CUDA")
    return load(Path(__file__).with_name("cuda_zeros.cu"))


def test_a_thread_starts_from_zeros(ops):
    lone, row = ops.alone(X)
    assert_equal(lone, np.maximum(X, 0))
    assert_equal(row, X[:, None] * np.float32([0, 2, 0]))


def test_a_team_starts_from_zeros_in_each_tile(ops):
    lone, row = ops.together(X)
    assert_equal(lone, np.zeros_like(X))
    assert_equal(row, np.repeat(X[:, None], 40, axis=1))


def test_each_member_of_a_function_starts_from_zeros(ops):
    lone, row = ops.launching(X)
    assert_equal(lone, np.maximum(X, 0))
    assert_equal(row, X[:, None] * np.float32([0, 1, 0]))
