"""Helpers for tests that choose a compiler, or call what it built."""

import ctypes
import shlex
import shutil
import subprocess

import pytest


@pytest.fixture
def use_compiler(monkeypatch):
    """A function that sets CXX for the test, or skips it if that compiler is missing."""

    def use(command):
        for program in shlex.split(command):
            if not shutil.which(program):
                pytest.skip(f"{program} is not installed")
        monkeypatch.setenv("CXX", command)

    return use


def exporting(expression):
    """C++ text that exports the integer `expression`, for `answer_of` to fetch."""
    return f'extern "C" [[gnu::visibility("default")]] int answer() {{ return {expression}; }}\n'


def archive(folder, number):
    """Makes `libv.a`, whose function `v` returns `number`."""
    folder.mkdir(exist_ok=True)
    (folder / "v.cc").write_text(f"int v() {{ return {number}; }}")
    subprocess.run(["c++", "-c", "-fPIC", "v.cc"], cwd=folder, check=True)
    subprocess.run(["ar", "rc", "libv.a", "v.o"], cwd=folder, check=True)


def answer_of(library):
    return ctypes.CDLL(str(library)).answer()
