"""Builds and calls the hand-written XLA handlers in this folder, without Ferrule's help."""

import ctypes
import functools
import hashlib
import os
import re
import shlex
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax

from benchmarks.workloads import machine_flags

FOLDER = Path(__file__).parent
_BUILDS = FOLDER.parents[1] / "build" / "benchmarks"

PLAIN_FLAGS = ("-O3",)
TUNED_FLAGS = (
    "-O3",
    *(machine_flags() or ["-march=native"]),
    "-fopenmp-simd",
    "-fno-math-errno",
    "-fno-trapping-math",
)


def compile_handlers(source: Path, library: Path, flags: tuple[str, ...]) -> None:
    compiler = shlex.split(os.environ.get("CXX", "c++"))
    options = ["-std=c++20", "-shared", "-fPIC", "-isystem", jax.ffi.include_dir(), *flags]
    subprocess.run([*compiler, *options, source, "-o", library], check=True, timeout=600)


@functools.cache
def _register(file: str, flags: tuple[str, ...]) -> ctypes.CDLL:
    source = FOLDER / file
    texts = [path.read_text() for path in (source, *sorted(FOLDER.glob("*.h")))]
    key = hashlib.sha256(repr((texts, flags, jax.__version__)).encode()).hexdigest()[:16]
    path = _BUILDS / f"{source.stem}-{key}.so"
    if not path.exists():
        _BUILDS.mkdir(parents=True, exist_ok=True)
        compile_handlers(source, path.with_suffix(".tmp"), flags)
        path.with_suffix(".tmp").replace(path)
    library = ctypes.CDLL(str(path))
    for name in re.findall(r"XLA_FFI_DEFINE_HANDLER_SYMBOL\(\s*(\w+)", texts[0]):
        jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(library[name]), platform="cpu")
    return library


def handler(
    file: str, symbol: str, results: Any, flags: tuple[str, ...] = PLAIN_FLAGS, **options: Any
) -> Callable[..., Any]:
    """`jax.ffi.ffi_call` of a handler in `file`. `results` has its results' shapes and types."""
    _register(file, flags)
    specs = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), results)
    return jax.ffi.ffi_call(symbol, specs, **options)


def plain(name: str, results: Any) -> Callable[..., Any]:
    return handler("plain.cc", f"Plain{name}", results)


def tuned(name: str, results: Any) -> Callable[..., Any]:
    return handler("tuned.cc", f"Tuned{name}", results, TUNED_FLAGS)
