"""Builds small libraries from Ferrule's maths headers, and measures errors in ulps."""

import ctypes
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from ferrule._build import clang
from ferrule._build import flags as build_flags

ROOT = Path(__file__).parents[1]
SOURCES = ROOT / "tests" / "maths"
CXX = os.environ.get("CXX", "g++")
OWN_CLANG = "Ferrule's clang"


def host_flags(compiler):
    """The flags with which kernels are built."""
    family = "clang" if "clang" in compiler else "gcc"
    return [*build_flags.HOST, *build_flags.FAMILY[family], *build_flags.host_machine(())]


def run_compiler(source, *flags, compiler=CXX):
    if compiler == OWN_CLANG:
        program = [*clang.compiler().command, "-DFERRULE_EMITTED", "-Wno-psabi"]
    elif shutil.which(compiler):
        program = [compiler]
    else:
        pytest.skip(f"{compiler} is not installed")
    command = [*program, "-std=c++20", f"-I{ROOT / 'include'}", *map(str, flags), str(source)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def build(name, folder, *flags, compiler=CXX):
    """Loads `tests/maths/<name>`. The library's `report` is what the compiler printed."""
    path = Path(folder) / "library.so"
    done = run_compiler(
        SOURCES / name,
        *host_flags(compiler),
        "-fvisibility=default",
        *flags,
        "-shared",
        "-o",
        path,
        compiler=compiler,
    )
    assert done.returncode == 0, done.stderr
    library = ctypes.CDLL(str(path))
    library.report, library.compiler = done.stderr, compiler
    return library


def call(library, name, *arrays, dtype=None):
    """Calls `void name(const A*..., R* out, int64_t n)`."""
    arrays = [np.ascontiguousarray(array) for array in arrays]
    out = np.empty(len(arrays[0]), dtype or arrays[0].dtype)
    pointers = [ctypes.c_void_p(array.ctypes.data) for array in (*arrays, out)]
    getattr(library, name)(*pointers, ctypes.c_int64(len(out)))
    return out


def ulps(got, exact):
    """The error against long doubles. A wrong NaN, infinity or sign of zero counts as infinite."""
    with np.errstate(all="ignore"):
        rounded = exact.astype(got.dtype)
        info = np.finfo(got.dtype)
        _, exponent = np.frexp(np.maximum(np.abs(exact), info.tiny))
        error = np.abs(got - exact) / np.ldexp(np.longdouble(1), exponent - 1 - info.nmant)
    error = np.where(np.isfinite(got) & np.isfinite(rounded), error, np.inf)
    error = np.where(
        (np.isinf(got) & (got == rounded)) | (np.isnan(got) & np.isnan(exact)), 0, error
    )
    return np.where((got == 0) & (np.signbit(got) != np.signbit(exact)), np.inf, error)
