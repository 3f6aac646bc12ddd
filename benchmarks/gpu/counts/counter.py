"""Counts the threads, atomics and sectors of calls on the simulator."""

import ctypes
import functools
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax

from ferrule._build import jobs
from ferrule._build.options import BuildOptions
from ferrule._simulator import native, observing

SECTOR_BYTES = 32

_SOURCE = Path(__file__).with_name("counter.cc")
# GCC would otherwise turn the copy of an aligned struct, one access for nvcc, into one for each
# member. Clang has no such flag.
_COMPILER = "g++ -fno-tree-sra"
# Ferrule launches this on the simulator alone.
_NOT_ON_A_GPU = "empty_record"


@dataclass(frozen=True)
class Tally:
    kernel: str  # Empty for the copies and fills.
    threads: int
    atomics: int
    sectors: int
    uncached: int  # The sectors, less those that the same block had loaded before.
    widest_load: int  # In bytes.
    widest_store: int
    sites: int  # The instructions that made an access.


@functools.cache
def start() -> ctypes.CDLL:
    """Comes before any build for the simulator, and changes the process for good."""
    os.environ["CXX"] = _COMPILER
    observing.start()
    options = BuildOptions.create(
        include_dirs=[Path(__file__).parents[3] / "src"], libraries=[native.runtime_path()]
    )
    built = jobs.build_library(jobs.Job(_SOURCE.read_text(), _SOURCE.name, options))
    library = ctypes.CDLL(str(built.path))
    library.stop_counting.restype = ctypes.c_char_p
    return library


def count(call: Callable[[], Any]) -> list[Tally]:
    """A tally for each launch. Meanwhile the simulator checks no access of a kernel."""
    start().start_counting()
    try:
        jax.block_until_ready(call())
    finally:
        text = start().stop_counting().decode()
    lines = (line.split(",") for line in text.splitlines())
    return [Tally(name, *map(int, figures)) for name, *figures in lines if name != _NOT_ON_A_GPU]
