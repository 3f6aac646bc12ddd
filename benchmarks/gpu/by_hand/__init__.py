"""Builds, registers and calls the hand-written CUDA."""

import ctypes
import functools
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax

import ferrule
from ferrule._build import jobs
from ferrule._build.cache import Product
from ferrule._build.options import BuildOptions
from ferrule._native import cuda

HANDLERS = Path(__file__).with_name("handlers.cu")


def build(more_flags: Sequence[str] = ()) -> Product:
    """As a user's CUDA source is built, but fast intrinsics need not mind subnormal numbers."""
    options = BuildOptions.create(
        include_dirs=[HANDLERS.parent], nvcc_flags=["-isystem", jax.ffi.include_dir()]
    )
    # The macro that defines a handler leaves its visibility to the compiler's default.
    flags = ["-Xcompiler=-fvisibility=default", "-ftz=true", *more_flags]
    job = jobs.Job(HANDLERS.read_text(), HANDLERS.name, options, "cuda", flags)
    return cuda.build_library(job, "cuda")


@functools.cache
def register(*, simulated: bool) -> None:
    if simulated:
        ferrule.cudasim.register(HANDLERS)
        return
    library = ctypes.CDLL(str(build().path))
    for name in re.findall(r"^HANDLER\((\w+)", HANDLERS.read_text(), re.MULTILINE):
        jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(library[name]), platform="CUDA")


def like(name: str, twin: Callable[..., Any]) -> Callable[..., Any]:
    """The handler `name`, whose results have the types of `twin`'s."""
    return lambda *given: jax.ffi.ffi_call(f"Hand{name}", jax.eval_shape(twin, *given))(*given)
