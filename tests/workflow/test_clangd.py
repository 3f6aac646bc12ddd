"""`ferrule flags` is all that clangd needs."""

import shutil
import subprocess

import pytest

from bundling import command

SOURCE = """#include <array>
template <class T>
FERRULE_KERNEL void f(ferrule::In<T, "n"> x, ferrule::Out<T> y) { y = ferrule::sin(x[0]); }
"""


@pytest.mark.skipif(not shutil.which("clangd"), reason="needs clangd")
def test_clangd_finds_a_mistake_and_nothing_else(tmp_path):
    (tmp_path / "compile_flags.txt").write_text(command("flags")[1])
    (tmp_path / "op.cc").write_text(f"{SOURCE}int n = absent;\n")
    words = ["clangd", "--check=op.cc", "--check-lines=1", "--log=error"]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    (error,) = done.stderr.splitlines()
    assert "Line 4: use of undeclared identifier 'absent'" in error
