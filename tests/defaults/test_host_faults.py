"""In code that the host's compiler builds, a mistake fails the call, and the next call works."""

import json
import re
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest

import ferrule
from processes import run_python

SOURCE = Path(__file__).with_name("host_faults.cc")
LINES = SOURCE.read_text().splitlines()


def at(text):
    [line] = [number for number, each in enumerate(LINES, 1) if text in each]
    return f"at {SOURCE}:{line}"


def out_of_range(index, axis, text):
    return (
        f"index {index} is out of range for axis {axis} of x, which has length {(3, 4)[axis]} "
        f"(shape (3, 4), {at(text)})"
    )


# For each mistake, the `k` that makes it, and a part of the message.
MISTAKES = {
    "row": (-1, out_of_range(-1, 0, '"row"')),
    "column": (4, out_of_range(4, 1, '"column"')),
    "axis": (2, f"axis 2 is out of range for x (shape (3, 4), {at('x.shape(k)')})"),
    "noexcept": (9, out_of_range(9, 1, "noexcept {")),
    "quotient": (0, f"an integer division by zero ({at('2 / k')})"),
    "remainder": (0, f"an integer division by zero ({at('7 % k')})"),
    "overflow": (-1, "an integer division overflows"),
    "assert": (0, f"assert(k == 1) failed {at('assert(k')}"),
    "local": (4, "index 4 is out of range for an array of type 'float"),
    "pointer": (4, "a pointer is out of range"),
    "member": (4, "out of range"),
    "std::array": (4, "index 4 is out of range for a length of 4"),
    "front": (0, "a container is empty"),
    "back": (0, "out of range"),
    "text": (4, "out of range"),
    "optional": (0, "an optional is empty"),
    "large": (2, "ran out of stack"),
    "growing": (1 << 28, "ran out of stack"),
    "negative": (-1, "a local array has a negative length"),
    "recursion": (1 << 30, "ran out of stack"),
    "allocating": (1 << 30, "ran out of stack"),
    "return": (0, f"a function ends without returning a value ({at('float ending')})"),
    "null": (0, "a null pointer is used"),
}
EVERYWHERE = ("kernel", "function", "parallel_for", "thread")
ELSEWHERE = ("pthread", "beside a thread", "catch", "state")
CASES = [
    *((name, where) for name in MISTAKES for where in EVERYWHERE),
    *((name, where) for name in ("column", "noexcept", "quotient") for where in ELSEWHERE),
    ("column", "lock"),
    ("column", "async"),
]

SCRIPT = """
import json, sys, numpy as np, ferrule
ops = ferrule.load(sys.argv[1])
def call(name, where, k):
    op = ops.in_a_kernel if where == "kernel" else ops.in_a_function
    try:
        return float(op(np.ones((3, 4), "f4"), np.int32(k), name=name, where=where))
    except Exception as error:
        return str(error)
for name, where, k in json.loads(sys.argv[2]):
    print(json.dumps([call(name, where, k), call(name, where, 1)]), flush=True)
"""


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_the_call_fails_and_the_next_one_works(compiler):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    cases = [(name, where, MISTAKES[name][0]) for name, where in CASES]
    done = run_python(SCRIPT, SOURCE, json.dumps(cases), env={"CXX": compiler}, timeout=120)
    wrong = []
    for (name, where), line in zip(CASES, done.stdout.splitlines(), strict=True):
        failure, result = json.loads(line)
        expected = f"in_a_(kernel|function): .*{re.escape(MISTAKES[name][1])}"
        if not re.search(expected, str(failure)) or result != 1:
            wrong.append((name, where, failure, result))
    assert wrong == []


def test_an_index_in_an_openmp_region_fails_the_call():
    script = """
    import numpy as np, ferrule
    op = ferrule.load_inline('''#include <ferrule/ferrule.h>
      FERRULE_FUNCTION void shift(ferrule::In<float, "n"> x, ferrule::Out<float, "n"> y, int by) {
        #pragma omp parallel for num_threads(2)
        for (int i = 0; i < 3; ++i) y(i) = x(i + by);
      }''', cxx_flags=["-fopenmp"]).shift
    for by in (-1, 2, 1):
        try:
            print(op(np.arange(4.0), by=by).tolist())
        except Exception as error:
            print(str(error).partition("shift: ")[2].partition(" for axis")[0])
    """
    lines = run_python(script, env={"CXX": "g++"}, timeout=120).stdout.splitlines()
    assert lines == ["index -1 is out of range", "index 4 is out of range", "[1.0, 2.0, 3.0, 0.0]"]


CONTAINERS = """#include <random>
    #include <span>
    #include <vector>
    using namespace ferrule;
    FERRULE_KERNEL void on_heap(In<float> x, In<int32_t> k, Out<float> y) {
      std::vector<float> v(4 + k / 8, x);
      y = v[k];
    }
    FERRULE_KERNEL void in_part(In<float, "n"> x, In<int32_t> k, Out<float> y) {
      y = std::span(x.data(), 4)[k];
    }
    FERRULE_FUNCTION void on_host(In<float> x, In<int32_t> k, Out<float> y) {
      std::minstd_rand bits;
      y = std::vector<float>(4, x)[k] + std::normal_distribution<float>(0, 0)(bits);
    }
    FERRULE_FUNCTION void unset(In<float> x, In<int32_t> k, Out<float> y) {
      float some[64];
      for (int i = 0; i < k; ++i) some[i] = x;
      for (float each : some) y += each;
    }"""


@pytest.mark.parametrize("has_compiler", [True, False])
def test_a_subscript_of_a_container_fails_the_call(has_compiler, monkeypatch):
    if not has_compiler:
        monkeypatch.delenv("CXX", raising=False)
        monkeypatch.setenv("PATH", "/nowhere")
    ops = ferrule.load_inline(CONTAINERS)
    calls = [
        (lambda k: jax.grad(ops.on_heap)(2.0, k), 1),
        (lambda k: ops.on_heap(2.0, k), 2),
        (lambda k: ops.in_part(np.arange(8.0), k), 3),
        (lambda k: ops.on_host(2.0, k), 2),
    ]
    with jax.default_device("cpu"):
        for call, expected in calls:
            assert call(3) == expected
            with pytest.raises(jax.errors.JaxRuntimeError, match="out of range"):
                call(4).block_until_ready()


def test_a_local_that_a_function_leaves_unset_is_zero():
    with jax.default_device("cpu"):
        counts = np.int32([64, 3, 64, 0])
        np.testing.assert_array_equal(
            ferrule.load_inline(CONTAINERS).unset(2.0, counts), 2 * counts
        )


def test_a_fault_that_is_not_an_ops_still_reaches_the_earlier_handler():
    script = """
    import ctypes, faulthandler, sys, numpy as np, ferrule
    faulthandler.enable()
    op = ferrule.load(sys.argv[1]).in_a_function
    print(op(np.ones((3, 4), "f4"), 1, name="row", where="function"), flush=True)
    ctypes.string_at(8)
    """
    done = run_python(script, SOURCE, env={"CXX": "g++"}, check=False)
    assert (done.returncode, done.stdout) == (-11, "1.0\n")
    assert "Fatal Python error: Segmentation fault" in done.stderr
