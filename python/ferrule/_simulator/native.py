"""The simulator's runtime library, loaded on first use."""

import ctypes
import functools
from pathlib import Path

from ferrule import _runtime

# The flags of `ferrule/cudasim/call.h`.
PER_THREAD_STREAM = 2


def runtime_path() -> str:
    return str(Path(_runtime.__file__).parent / "cudasim" / "libferrule_cudasim.so")


@functools.cache
def runtime() -> ctypes.CDLL:
    library = ctypes.CDLL(runtime_path())
    library.ferrule_cudasim_is_observing.restype = ctypes.c_bool
    library.ferrule_cudasim_take_findings.restype = ctypes.c_char_p
    library.ferrule_cudasim_proxy.restype = ctypes.c_void_p
    library.ferrule_cudasim_proxy.argtypes = [
        ctypes.c_char_p,
        ctypes.c_void_p,
        ctypes.c_uint32,
        ctypes.c_void_p,
    ]
    return library


def is_observing() -> bool:
    return bool(runtime.cache_info().currsize and runtime().ferrule_cudasim_is_observing())
