"""A pointer is checked through recursion, the heap, virtual calls, variables and atomics."""

from pathlib import Path

import jax
import numpy as np
import pytest

import ferrule
from processes import run_python

SOURCE = Path(__file__).parent / "pointers.cc"
FAILED = (jax.errors.JaxRuntimeError, ValueError)
ROW, TABLE = np.float32([1, 2, 3, 4]), np.float32([[1, 2, 3], [4, 5, 6]])
STRAYS = "a pointer is out of range for its array"

# The array, a good `k` and its result, and a bad `k` and its message.
CASES = {
    "of_view": (ROW, 4, 10, 5, "index 4 is out of range for x"),
    "of_local": (ROW, 4, 20, 5, STRAYS),
    "in_team": (ROW, 3, 60, 5, "index 4 is out of range for work"),
    "by_axis": (TABLE, 2, 9, 3, "index 3 is out of range for axis 1 of x"),
    "swapped": (TABLE, 1, 8, 3, "index 3 is out of range for axis 1 of [ab]"),
    "by_virtual": (ROW, 3, 3, 0, "index -1 is out of range for x"),
    "allocated": (ROW, 3, 16, 4, STRAYS),
    "counted": (ROW, 2, np.tile([1, 5, 4, 0], (37, 1)), 1, "index 4 is out of range for y"),
    "kept": (ROW, 4, 30, 5, STRAYS),
    "kept_constant": (ROW, 4, 20, 5, STRAYS),
    "kept_by_each": (ROW, 3, 224, 4, STRAYS),
    "strides": (ROW, 2, 60, 1000, STRAYS),
    "of_heap": (ROW, 4, 10, 5, STRAYS),
    "of_global": (ROW, 4, 6.5, 5, STRAYS),
    "copied": (ROW, 4, 4, 3, STRAYS),
    "walked": (ROW, 3, 3, 5, STRAYS),
    "one_based": (ROW, 1, 10, 0, STRAYS),
    "regrown": (ROW, 4, 24, 3, STRAYS),
    "exchanged": (ROW, 2, 4, 3, STRAYS),
    "in_context": (ROW, 4, 4213, 5, "index 4 is out of range for x"),
    "listed": (ROW, 1, 7, -1, STRAYS),
    "throwing": (ROW, 2, 3, 4, "index 4 is out of range for x"),
}
ON_THE_CPU = list(CASES)[list(CASES).index("of_heap") :]


@pytest.fixture(scope="module")
def ops(load):
    return load(SOURCE)


def message_of(name):
    lines = SOURCE.read_text().splitlines()
    line = next(i for i, text in enumerate(lines, 1) if name in text.partition("//")[2].split())
    return f"{name}.*{CASES[name][-1]}.*pointers.cc:{line}\\b"


@pytest.mark.simulated
@pytest.mark.parametrize("name", CASES)
def test_one_stray_pointer_fails_the_call(ops, platform, finish, name):
    if platform != "cpu" and name in ON_THE_CPU:
        pytest.skip("CUDA has neither containers nor exceptions")
    x, good, result, bad, _ = CASES[name]
    k = np.full(37, good, np.int32)
    np.testing.assert_allclose(getattr(ops, name)(x, k), result, rtol=1e-6)
    k[21] = bad
    with pytest.raises(FAILED, match=message_of(name)):
        finish(getattr(ops, name)(x, k))


@pytest.mark.parametrize(("name", "slope"), [("of_local", 2), ("of_heap", 1)])
def test_derivatives_check_too(name, slope):
    gradient = jax.jit(jax.grad(getattr(ferrule.load(SOURCE), name)))
    np.testing.assert_array_equal(gradient(ROW, 3), [slope, slope, slope, 0])
    with pytest.raises(FAILED, match=message_of(name)):
        gradient(ROW, 5).block_until_ready()


def test_a_derivative_checks_a_pointer_that_memory_kept():
    gradient = jax.jit(jax.grad(ferrule.load(SOURCE).kept))
    np.testing.assert_array_equal(gradient(ROW, 4), [1, 2, 3, 4])
    with pytest.raises(FAILED, match=message_of("kept")):
        gradient(ROW, 5).block_until_ready()


@pytest.mark.simulated
def test_arrays_that_recursion_reads_start_at_zero(ops):
    np.testing.assert_array_equal(ops.unset(ROW, np.int32([100, 1] * 20)), [4250, 1] * 20)


@pytest.mark.simulated
@pytest.mark.parametrize("name", ["read_first", "read_first_by_recursion"])
def test_a_large_local_that_is_read_first_starts_at_zero(ops, name):
    np.testing.assert_array_equal(getattr(ops, name)(ROW, np.int32([1, 2, 3])), [2, 2, 2])


def test_a_copy_of_an_unset_local_replaces_what_was_there():
    assert ferrule.load(SOURCE).copies_unset(np.arange(64.0) + 100, 3) == (104, 0)


def test_memory_may_keep_a_pointer_a_stride_past_a_constant():
    assert ferrule.load(SOURCE).strides_past_a_table(ROW, 2) == 60


def test_a_pointer_finds_the_array_of_any_running_call():
    on_a_path, back = ferrule.load(SOURCE).on_a_path, np.arange(41)
    np.testing.assert_array_equal(on_a_path(back, 1), 2 * back + back.sum())
    for each in back:
        with pytest.raises(FAILED, match=STRAYS):
            on_a_path(each, 2).block_until_ready()


def test_a_library_gets_the_real_address_of_a_view_or_none():
    script = f"""
    import ferrule, jax, numpy as np
    ops, text = ferrule.load({str(SOURCE)!r}), np.frombuffer(b"a\\na\\n\\nd", np.uint8)
    print(ops.lines(text), ops.hashed(text, 1.0))
    try:
        jax.grad(ops.hashed, 1)(text, 1.0)
    except ferrule.CompileError as error:
        print("hands one of its arrays to a library" in str(error))
    """
    assert run_python(script).stdout == "3 4.0\nTrue\n"


def test_a_kernel_catches_its_exception_and_has_its_pointer_checked():
    catching = ferrule.load(SOURCE).catching
    assert catching(ROW, np.int32([-1, 3])).tolist() == [-1, 4]
    with pytest.raises(FAILED, match="a pointer is out of range"):
        catching(ROW, 4).block_until_ready()


def test_an_exception_keeps_its_message():
    with pytest.raises(FAILED, match="k is negative"):
        ferrule.load(SOURCE).throwing(ROW, -1).block_until_ready()
