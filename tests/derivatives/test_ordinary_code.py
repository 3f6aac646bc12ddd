"""Ordinary C++ has the values of the host compiler's plain build, and the slopes of those values.

Each header in `ordinary/` holds cases, which are functions of a row. One kernel calls them all.
"""

import ctypes
import functools
import re
import subprocess
from pathlib import Path

import jax
import numpy as np
import pytest

import ferrule
from ferrule._build import toolchain

FOLDER = Path(__file__).with_name("ordinary")
EIGEN = Path("/usr/include/eigen3")
COMPILED = ("structs", "pointers", "algorithms", "numbers", "lenient", "eigen")
ON_THE_CPU = ("heap", "calls", "storage", "library")
# Odd multiples of a step, which lie clear of where a `slot` changes.
ROWS = (2 * np.random.default_rng(0).permutation(8192)[: 37 * 8].reshape(37, 8) - 8191) / 4096

CASES = """
#include <cmath>
#include <cstdlib>
using T = {type};
using Narrow = {narrow};
#define CASE(name) inline T name(const T* x, int n)
/// A number below `count` that no compiler can foresee.
inline int slot(T v, int count) {{ return int(std::abs(v) * 16) % count; }}
#include "{header}.h"
inline void all_cases(const T* x, int n, T* y) {{ {calls} }}
"""
KERNEL = """
FERRULE_KERNEL void cases(ferrule::In<{type}, "n"> x, ferrule::Out<{type}, "{count}"> y) {{
  all_cases(x.data(), x.size(), y.data());
}}
"""
PLAIN = 'extern "C" void plain(const T* x, T* y) { all_cases(x, 8, y); }'


class Cases:
    def __init__(self, header, folder, names=None):
        if header == "eigen" and not EIGEN.is_dir():
            pytest.skip("needs Eigen")
        self.header = header
        self.names = names or re.findall(r"CASE\((\w+)\)", (FOLDER / f"{header}.h").read_text())
        self.flags = ["-O0", "-w", "-isystem", str(EIGEN)]
        library = folder / f"{header}-{'-'.join(names or ())}.so"
        compiler = [*toolchain.host_compiler(()).command, "-std=c++20", "-shared", "-fPIC"]
        command = [*compiler, *self.flags, f"-I{FOLDER}", "-xc++", "-", "-o", library]
        subprocess.run(command, input=self.text("double", "double") + PLAIN, text=True, check=True)
        self.plain = ctypes.CDLL(str(library)).plain

    def text(self, element, narrow):
        calls = "".join(f"y[{i}] = {name}(x, n);" for i, name in enumerate(self.names))
        return CASES.format(type=element, narrow=narrow, header=self.header, calls=calls)

    def op(self, element, **options):
        text = self.text(element, element) + KERNEL.format(type=element, count=len(self.names))
        flags = {"include_dirs": [FOLDER], "cxx_flags": self.flags}
        return ferrule.load_inline(text, **flags, **options).cases

    def values(self, rows):
        results = np.empty((len(rows), len(self.names)))
        for row, result in zip(rows, results, strict=True):
            self.plain(row.ctypes, result.ctypes)
        return results

    def slopes(self, rows, step=1e-6):
        """By row, case and element."""
        moves = step * np.eye(8)
        rises = [self.values(rows + move) - self.values(rows - move) for move in moves]
        return np.stack(rises, -1) / (2 * step)

    def assert_close(self, got, expected, tolerance):
        for i, name in enumerate(self.names):
            scale = tolerance * (1 + np.abs(expected[:, i]).max())
            np.testing.assert_allclose(got[:, i], expected[:, i], 0, scale, False, name)


@pytest.fixture(scope="module")
def cases_of(tmp_path_factory):
    return functools.cache(lambda header: Cases(header, tmp_path_factory.mktemp("plain")))


def check_first_order(cases, element, **options):
    op, rows = cases.op(element, **options), ROWS.astype({"float": "f4", "double": "f8"}[element])
    tolerance = 1e-5 if element == "float" else 1e-7
    cases.assert_close(op(rows), cases.values(ROWS), tolerance)
    for jacobian in (jax.jacrev, jax.jacfwd):
        cases.assert_close(jax.jit(jax.vmap(jacobian(op)))(rows), cases.slopes(ROWS), tolerance)


def check_second_order(cases):
    op, step = cases.op("double"), 1e-6
    direction = np.cos(np.arange(8.0))
    slopes = jax.jit(jax.vmap(jax.jacrev(op)))
    cases.assert_close(slopes(ROWS), cases.slopes(ROWS), 1e-7)
    expected = (slopes(ROWS + step * direction) - slopes(ROWS - step * direction)) / (2 * step)
    for jacobian in (jax.jacrev(op), jax.jacfwd(op)):
        along = jax.vmap(lambda row, f=jacobian: jax.jvp(f, (row,), (direction,))[1])
        cases.assert_close(jax.jit(along)(ROWS), np.asarray(expected), 1e-6)


@pytest.mark.parametrize("header", COMPILED + ON_THE_CPU)
def test_floats_have_their_values_and_slopes(cases_of, header):
    with jax.default_device("cpu"):
        check_first_order(cases_of(header), "float")


@pytest.mark.parametrize("header", COMPILED + ON_THE_CPU)
def test_doubles_have_their_second_derivatives(cases_of, header):
    with jax.default_device("cpu"):
        check_second_order(cases_of(header))


@pytest.mark.parametrize("header", COMPILED)
def test_cuda_has_the_same_values_and_slopes(cases_of, header):
    check_first_order(cases_of(header), "float", simulate_cuda=True)


@pytest.mark.parametrize("header", COMPILED)
def test_the_compiler_takes_the_kernel(cases_of, header):
    explanation = str(cases_of(header).op("float").explain(ROWS.astype("f4")))
    assert "built as it is written" not in explanation
