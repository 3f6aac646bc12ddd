"""The heap gives zeros, and a kernel's mistake with one of its blocks fails the call."""

from pathlib import Path

import jax
import numpy as np
import pytest

import ferrule
from processes import run_python

SOURCE = Path(__file__).parent / "heap.cc"
ROW = np.float32([1, 2, 3, 4])
STRAYS = "a pointer is out of range for its array, or is null or freed,"

# A good `k`, its result and gradient, and a bad `k` and its message.
CASES = {
    "rows": (1, 6, [0, 3, 2, 0], 3, STRAYS),
    "interior": (1, 2, [0, 1, 0, 0], 3, STRAYS),
    "grown": (3, 5, [0, 1, 1, 0], 4, STRAYS),
    "unlinked": (4, 10, [1, 1, 1, 1], 2, STRAYS),
    "handed_on": (4, 11, [2, 1, 1, 1], 5, STRAYS),
    "twice": (4, 10, [1, 1, 1, 1], 2, "a block of the heap is freed twice"),
    "taken_again": (4, 10, [1, 1, 1, 1], 2, STRAYS),
    "moved": (4, 1, [1, 0, 0, 0], 3, "a pointer is freed that is not the start of its block"),
    "past_the_end": (3, 1, [1, 0, 0, 0], 4, STRAYS),
}

SCRIPT = """
import sys, jax, numpy as np, ferrule
op, good, bad = getattr(ferrule.load(sys.argv[1]), sys.argv[2]), *map(int, sys.argv[3:5])
x = np.float32([1, 2, 3, 4])
call = jax.jit(jax.grad(op) if sys.argv[5] == "gradient" else op, backend="cpu")
try:
    call(x, bad).block_until_ready()
except jax.errors.JaxRuntimeError as error:
    print(error)
print(call(x, good).tolist())
"""


@pytest.fixture(scope="module")
def ops():
    with jax.default_device("cpu"):
        yield ferrule.load(SOURCE)


@pytest.mark.parametrize("what", ["value", "gradient"])
@pytest.mark.parametrize("name", CASES)
def test_the_call_fails_and_the_next_one_works(name, what):
    good, value, gradient, bad, message = CASES[name]
    error, result = run_python(SCRIPT, SOURCE, name, good, bad, what).stdout.splitlines()
    lines = enumerate(SOURCE.read_text().splitlines(), 1)
    [line] = [number for number, text in lines if text.endswith(f"// {name}")]
    assert error.endswith(f"{message} at {SOURCE}:{line}")
    assert result == str(np.float32(value if what == "value" else gradient).tolist())


def test_memory_may_keep_a_pointer_that_counts_from_one(ops):
    with jax.enable_x64():
        assert ops.counts_from_one(np.arange(3.0, 12), np.int32(5)) == 3 + 9 * 3


def test_blocks_that_are_freed_and_taken_again_are_in_range(ops):
    turns = np.arange(200, dtype=np.int32)
    np.testing.assert_array_equal(ops.containers(np.arange(1.0, 50), turns), (1 + 3) * turns)


def test_a_library_may_free_and_allocate(ops):
    np.testing.assert_array_equal(ops.beside_a_library(ROW, np.int32([7, 30])), [26 + 9, 21 + 9])


@pytest.mark.parametrize("name", ["unset_in_a_kernel", "unset_in_a_function"])
def test_what_is_not_written_is_zero(ops, name):
    x, counts = np.arange(1, 41, dtype=np.float32), np.int32([40, 2, 40, 0, 40, 5])
    expected = [3 * np.cumsum(x[:k]).sum() for k in counts]
    np.testing.assert_array_equal(getattr(ops, name)(x, counts), expected)


@pytest.mark.parametrize("name", ["other_blocks_in_a_kernel", "other_blocks_in_a_function"])
def test_large_aligned_and_grown_blocks_start_at_zero(ops, name):
    assert getattr(ops, name)(np.int32([3, 1, 3, 9, 2] * 8)).tolist() == [5] * 40


def test_spare_capacity_has_no_derivative_from_an_earlier_invocation(ops):
    counts = np.int32([2800, 4, 1500, 0, 2800, 8])
    x = np.ones((6, 4), np.float32)
    total, gradient = jax.value_and_grad(lambda x: ops.spare_capacity(x, counts).sum())(x)
    assert (total, gradient.tolist()) == (counts.sum(), [[k / 4] * 4 for k in counts])


def test_a_large_local_may_lie_where_a_block_was(ops):
    sizes = np.arange(4000, 7000, 3, dtype=np.int32)
    assert jax.grad(lambda x: ops.large_frames(x, sizes).sum())(1.0) == 4**4 * len(sizes)


def test_a_kernel_sees_that_malloc_failed():
    script = (
        "import sys, jax, ferrule; print(jax.grad(ferrule.load(sys.argv[1]).too_much)(1., 2**30))"
    )
    assert run_python(script, SOURCE, env={"JAX_PLATFORMS": "cpu"}).stdout == "-1.0\n"


LINKED = """#include <cstdlib>
enum Unit : int {};
float operator/(float x, Unit by) { return x / int(by); }
static int live = 0;
int live_blocks() { return live; }
void* operator new(std::size_t n) {
  char* const block = static_cast<char*>(std::malloc(n + 16));
  live += *block = n <= 16;  // The vector's, and not the pages of the checks.
  return block + 16;
}
void operator delete(void* p) noexcept {
  char* const block = static_cast<char*>(p) - 16;
  live -= *block;
  std::free(block);
}
void operator delete(void* p, std::size_t) noexcept { operator delete(p); }
"""
LINKING = """#include <ferrule/ferrule.h>
#include <vector>
using namespace ferrule;
enum Unit : int {};
float operator/(float, Unit);
int live_blocks();
FERRULE_KERNEL void last(In<float, "n"> x, In<int32_t> k, Out<float> y) {
  const int before = live_blocks();
  std::vector<float> all;
  for (int i = 0; i < k; ++i) all.push_back(x(i));
  y = all[k - 1] / Unit(int(k)) + 10 * (live_blocks() - before);
}
"""


def test_linked_code_may_define_new_delete_and_other_operators(tmp_path):
    (op := tmp_path / "op.cc").write_text(LINKING)
    (library := tmp_path / "library.cc").write_text(LINKED)
    script = """
    import sys, numpy as np, ferrule
    print(ferrule.load(*sys.argv[1:]).last(np.float32([1, 2, 9]), 3))
    """
    assert run_python(script, op, library, env={"JAX_PLATFORMS": "cpu"}).stdout == "13.0\n"
