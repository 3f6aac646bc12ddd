"""Checked builds name each fault, and leave correct ops as they are."""

import pickle
import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ferrule
from compilers import use_compiler  # noqa: F401

HERE = Path(__file__).parent
GRID = np.arange(12, dtype=np.float32).reshape(3, 4)


@pytest.fixture(scope="module")
def faulty():
    return ferrule.load(HERE / "faulty.cc", checked=True)


@pytest.fixture(scope="module")
def correct():
    return ferrule.load(HERE / "correct.cc", checked=True)


@pytest.fixture(scope="module")
def host():
    return ferrule.load(HERE / "host.cc", checked=True)


def fails(message, op, *args, **keywords):
    with pytest.raises(jax.errors.JaxRuntimeError, match=re.escape(f"{op.__name__}: {message}")):
        # A repeated eager call that fails raises ValueError in some versions of JAX.
        jax.block_until_ready(jax.jit(lambda *arrays: op(*arrays, **keywords))(*args))


@pytest.mark.parametrize(
    ("which", "i", "j", "message"),
    [
        (0, 0, 4, "index (0, 4) is out of range for axis 1 of x, which has shape (3, 4)"),
        (0, -1, 0, "index (-1, 0) is out of range for axis 0 of x, which has shape (3, 4)"),
        (1, 4, 0, "index 4 is out of range for axis 0 of y, which has shape (4,)"),
        (2, 3, 0, "index 3 is out of range for axis 0 of z, which has shape (3,)"),
        (3, 3, 0, "index 3 is out of range for axis 0 of work, which has shape (3,)"),
        (4, 1, 3, "index (1, 3) is out of range for axis 1 of total, which has shape (2, 3)"),
        (5, 4, 0, "index 4 is out of range for axis 0 of a tile, which has shape (4,)"),
        (6, 2, 0, "shape(2) asks for an axis that is out of range for x, which has shape (3, 4)"),
        (6, -3, 0, "shape(-3) asks for an axis that is out of range for x"),
    ],
)
def test_an_index_out_of_range_is_named(faulty, which, i, j, message):
    fails(message, faulty.indices, GRID, GRID[:, 0], which=which, i=i, j=j)


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (1, "element (1, 2) of y, which has shape (3, 4), is never written"),
        (2, "element (1, 2) of y, which has shape (3, 4), is read before it is written"),
        (3, "element 1 of work, which has shape (4,), is read before it is written"),
        (4, "element 1 of work, which has shape (4,), is read before it is written"),
        (5, "last, which has shape (), is never written"),
    ],
)
def test_a_missing_write_in_one_member_is_named(faulty, dtype, fault, message):
    faults = np.zeros(300, np.int32)
    np.testing.assert_array_equal(faulty.unwritten(GRID.astype(dtype), faults).y[-1], GRID)
    faults[271] = fault
    fails(message, faulty.unwritten, GRID.astype(dtype), faults)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (
            1,
            "element 0 of y, which has shape (100000,), is written by two invocations: "
            "the one at Index 0 and the one at Index 99998",
        ),
        (2, "element 0 of z, which has shape (100000,), is written by two invocations"),
        (3, "last, which has shape (), is written by two invocations"),
        (
            4,
            "element 1 of z, which has shape (100000,), is written by one invocation, "
            "the one at Index 1, and read by the one at Index 0",
        ),
        (5, "element 0 of y, which has shape (100000,), is written by one invocation"),
        (6, "element 0 of carry, which has shape (1,), is read before it is written"),
    ],
)
def test_invocations_that_share_an_element_are_named(faulty, fault, message):
    fails(message, faulty.contested, np.zeros(100_000, np.float32), fault=fault)


def test_an_empty_index_leaves_its_results_unwritten(faulty):
    message = "element 0 of y, which has shape (1,), is never written"
    fails(message, faulty.contested, np.zeros(1, np.float32), fault=0)


def test_half_of_a_complex_number_is_not_enough(faulty):
    fails("element 0 of y, which has shape (4,), is never written", faulty.half_written, GRID)


def test_an_unwritten_index_is_named_before_what_it_caused(faulty):
    fails("element 1 of order, which has shape (2,), is read before", faulty.wild_index, GRID)


def test_elements_stay_plain_references(correct):
    got, expected = correct.references(-GRID), ferrule.load(HERE / "correct.cc").references(-GRID)
    for one, other in zip(got, expected, strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-6)


@pytest.mark.parametrize("dtype", [np.uint8, np.float16])
def test_a_library_may_write_any_value(correct, dtype):
    bits = np.dtype(f"u{np.dtype(dtype).itemsize}")
    # Each value comes at each place in the poison's pattern.
    values = np.repeat(np.arange(np.iinfo(bits).max + 1).astype(bits), 8).reshape(4, -1)
    got = correct.library_copy(values.view(dtype), 5)
    np.testing.assert_array_equal(np.asarray(got.y).view(bits), values)
    np.testing.assert_array_equal(np.asarray(got.again).view(bits), values)
    assert got.runs.tolist() == [6] * 4 and got.members == 4


def test_a_library_may_write_any_value_in_many_invocations(correct):
    x = np.random.default_rng(0).integers(256, size=20_000, dtype=np.uint8)
    np.testing.assert_array_equal(correct.library_scratch(x), x)


def test_derivatives_work_and_check_their_indices(faulty):
    gradient = jax.grad(faulty.gather)
    assert gradient(GRID[0], 3).tolist() == [0, 0, 0, 6]
    with pytest.raises(jax.errors.JaxRuntimeError, match="index 4 is out of range for axis 0 of x"):
        jax.jit(lambda x: gradient(x, 4))(GRID[0]).block_until_ready()


def test_invocations_may_share_what_none_writes_plainly(correct):
    x = np.random.default_rng(0).random((5, 60, 70), np.float32)
    got = jax.vmap(correct.stencil, (0, None, None))(x, x[0], 0)
    np.testing.assert_allclose(got.y, x + np.roll(x, -1, 2), rtol=1e-6)
    np.testing.assert_allclose(got.z[3, :, 1::2], x[0, :, 1::2] + x[0, :, ::2], rtol=1e-6)
    np.testing.assert_allclose(got.total, x.sum((1, 2)), rtol=1e-5)
    assert got.count.tolist() == [60 * 70] * 5


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (1, "element (999, 49) of y, which has shape (1000, 50), is never written"),
        (2, "element (999, 0) of y, which has shape (1000, 50), is read before it is written"),
        (3, "index (1000, 0) is out of range for axis 0 of x, which has shape (1000, 50)"),
    ],
)
def test_a_function_is_checked_on_every_thread_of_its_loop(host, fault, message):
    x = np.ones((1000, 50), np.float32)
    np.testing.assert_array_equal(host.spread(x, fault=0), 2 * x)
    fails(message, host.spread, x, fault=fault)


def test_a_function_may_write_from_its_own_thread(host):
    x = np.repeat(np.arange(256, dtype=np.uint8), 8)
    np.testing.assert_array_equal(host.threaded(x), x)


def test_an_effect_runs_once_whatever_it_writes(host, tmp_path):
    x, log = np.repeat(np.arange(256, dtype=np.uint8), 8), tmp_path / "log"
    np.testing.assert_array_equal(host.logged(x, path=str(log)), x)
    assert log.read_text() == "ran\n"


def test_clang_checks_too(use_compiler):  # noqa: F811
    use_compiler("clang++")
    ops = ferrule.load(HERE / "faulty.cc", checked=True, defines=["WITH_CLANG"])
    np.testing.assert_array_equal(ops.unwritten(GRID, 0).y, GRID)
    fails("element (1, 2) of y, which has shape (3, 4), is read before", ops.unwritten, GRID, 2)
    fails("element 1 of work, which has shape (4,), is read before", ops.unwritten, GRID, 4)


def test_the_environment_chooses_unless_the_keyword_does(monkeypatch):
    monkeypatch.setenv("FERRULE_CHECK", "1")
    fails("index 4 is out", ferrule.load(HERE / "faulty.cc").gather, GRID[0], 4)
    unchecked = ferrule.load(HERE / "faulty.cc", checked=False)
    assert unchecked.gather(GRID, jnp.array([4, 0, 0]))[0] == GRID[1, 0] ** 2
    monkeypatch.setenv("FERRULE_CHECK", "yes")
    with pytest.raises(ValueError, match="FERRULE_CHECK must be 0 or 1, got 'yes'"):
        ferrule.load(HERE / "faulty.cc")


def test_a_pickle_stays_checked(faulty):
    fails("index 4 is out", pickle.loads(pickle.dumps(faulty.gather)), GRID[0], 4)
