"""What the compiled peers share: a folder for builds, calls through ctypes, and threads."""

import ctypes
import itertools
import os
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

THREADS = len(os.sched_getaffinity(0))
_POOL = ThreadPoolExecutor(max(THREADS - 1, 1))


def library(make: Callable[[Path], None]) -> ctypes.CDLL:
    """Opens the library that `make(path)` writes, in a temporary folder that is then removed."""
    with tempfile.TemporaryDirectory(prefix="peer-") as folder:
        path = Path(folder) / "peer.so"
        make(path)
        return ctypes.CDLL(str(path))


def call(function: Callable[..., object], *args: np.ndarray | int) -> None:
    """Arrays go as pointers. The call releases the interpreter's lock."""
    function(*(ctypes.c_void_p(a.ctypes.data) if isinstance(a, np.ndarray) else a for a in args))


def split(count: int, work: Callable[[int, int], np.ndarray]) -> list[np.ndarray]:
    """Returns `work(begin, end)` for an equal share of `count` on each thread."""
    cuts = [count * thread // THREADS for thread in range(THREADS + 1)]
    others = [_POOL.submit(work, *span) for span in itertools.pairwise(cuts[1:])]
    return [work(*cuts[:2]), *(other.result() for other in others)]
