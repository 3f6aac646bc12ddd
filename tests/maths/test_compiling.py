"""Overload resolution, vectorisation and diagnostics, under each compiler and mix of headers."""

import ctypes
import platform
import re

import pytest

from maths_support import CXX, OWN_CLANG, SOURCES, build, host_flags, run_compiler

STRICT = ("-Wall", "-Wextra", "-Werror")


def assert_checks_pass(name, folder, defines, compiler):
    flags = [f"-D{define}" for define in defines.split()]
    library = build(name, folder, *flags, *STRICT, "-O1", compiler=compiler)
    line = library.first_failure(ctypes.c_float(2), ctypes.c_float(float("nan")))
    assert line == 0, (SOURCES / name).read_text().splitlines()[line - 1]


@pytest.mark.parametrize(
    ("compiler", "defines"),
    [
        (CXX, ""),
        (CXX, "WITH_CSTDLIB"),
        (CXX, "WITH_CMATH"),
        (CXX, "WITH_EVERYTHING"),
        (CXX, "WITH_EVERYTHING WITH_STD"),
        (CXX, "WITH_MATH_FIRST"),
        ("clang++", ""),
        ("clang++", "WITH_EVERYTHING WITH_STD"),
    ],
)
def test_standard_headers_change_no_type_or_value(tmp_path, compiler, defines):
    assert_checks_pass("overloads.cc", tmp_path, defines, compiler)


@pytest.mark.parametrize("compiler", [CXX, "clang++"])
@pytest.mark.parametrize("defines", ["", "TEMPLATES", "FOR_INDICES"])
def test_a_users_own_function_wins(tmp_path, compiler, defines):
    assert_checks_pass("own_names.cc", tmp_path, defines, compiler)


@pytest.mark.skipif(
    platform.machine() != "x86_64" or platform.libc_ver()[0] != "glibc" or "clang" in CXX,
    reason="the report is GCC's, and sines in double vectorise only through glibc's libmvec",
)
@pytest.mark.parametrize("real", ["float", "double"])
@pytest.mark.parametrize("headers", [False, True])
def test_loops_vectorise(tmp_path, real, headers):
    source = SOURCES / "vectorise.cc"
    flags = [*host_flags(CXX), "-march=haswell", f"-DREAL={real}", *["-DWITH_HEADERS"] * headers]
    done = run_compiler(source, *flags, "-fopt-info-vec-optimized", "-S", "-o", tmp_path / "out.s")
    assert done.returncode == 0, done.stderr
    vectorised = set(map(int, re.findall(r"vectorise.cc:(\d+):.*loop vectorized", done.stderr)))
    text = source.read_text()
    lines = (text if headers else text[: text.rindex("#if")]).splitlines()
    loops = {number: line for number, line in enumerate(lines, 1) if line.startswith("LOOP")}
    assert len(loops) > 20
    assert [line for number, line in loops.items() if number not in vectorised] == []


@pytest.mark.skipif(platform.machine() != "x86_64", reason="these are x86 machines")
@pytest.mark.parametrize("compiler", [CXX, "clang++", OWN_CLANG])
@pytest.mark.parametrize("machine", ["x86-64", "x86-64-v4"])
def test_vectors_compile_for_other_machines(compiler, machine):
    flags = [f"-march={machine}", "-fsyntax-only", *STRICT]
    done = run_compiler(SOURCES / "accuracy.cc", *flags, compiler=compiler)
    assert done.returncode == 0, done.stderr


def test_everything_compiles_for_cuda(tmp_path):
    flags = ["-Werror=all-warnings", "--expt-relaxed-constexpr", "-arch=compute_75"]
    done = run_compiler(
        SOURCES / "device.cu", *flags, "-c", "-o", tmp_path / "out.o", compiler="nvcc"
    )
    assert done.returncode == 0, done.stderr
