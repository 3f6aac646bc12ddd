"""The simulator's runtime library, loaded on first use."""

import ctypes
import functools
from pathlib import Path

from ferrule import _runtime

is_observing = False  # Set for good by `observing.start`.


def runtime_path() -> str:
    return str(Path(_runtime.__file__).parent / "cudasim" / "libferrule_cudasim.so")


@functools.cache
def runtime() -> ctypes.CDLL:
    library = ctypes.CDLL(runtime_path())
    library.ferrule_cudasim_take_field.restype = ctypes.c_char_p
    for name in ("proxy", "type_id", "type_info"):
        getattr(library, f"ferrule_cudasim_{name}").restype = ctypes.c_void_p
    return library
