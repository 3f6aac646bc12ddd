"""The native modules are built on the oldest jaxlib's headers, and must also take any newer."""

import subprocess
from pathlib import Path

import jax
import pytest

from ferrule._build import toolchain

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("source", ["runtime/handlers.h", "check/host.h", "cudasim/proxy.cc"])
def test_the_code_that_faces_xla_compiles_against_the_installed_jaxlib(source):
    folders = [f"-I{folder}" for folder in (ROOT / "include", ROOT / "src", jax.ffi.include_dir())]
    compiler = [
        *toolchain.host_compiler().command,
        "-std=c++20",
        "-fsyntax-only",
        "-xc++",
        *folders,
    ]
    done = subprocess.run([*compiler, ROOT / "src" / source], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
