"""A second copy of a loaded library, whose static variables are as new.

People check a handler after they have run it, and a fork inherits what those runs left behind: a
pointer that was kept, a cache that was filled, a thread pool whose threads are gone.
"""

import ctypes
import functools
import os
import struct
from pathlib import Path

from ferrule import _probe
from ferrule._build import loader

_LARGEST = 256 << 20
_DYNAMIC_SYMBOLS, _LOADED, _WRITABLE = 11, 1, 2
_WEAK, _UNIQUE = 2, 10


@functools.cache
def load_copy(path: str, base: int) -> int:
    """Loads a copy of the library that lies at `base`, and returns where the copy lies."""
    if os.path.getsize(path) > _LARGEST:
        raise OSError(f"{path} is too large to copy")
    image = bytearray(Path(path).read_bytes())
    if image[:1024] != _probe.view(base, 1024):
        raise OSError(f"{path} has changed since it was loaded")
    _unshare_statics(image)
    descriptor = _probe.memory_file()
    with open(descriptor, "wb", closefd=False) as file:
        file.write(image)
    copy = ctypes.CDLL(f"/proc/self/fd/{descriptor}")
    # The handle is the loader's `link_map`, which starts with the load address.
    return ctypes.c_size_t.from_address(copy._handle).value  # noqa: SLF001


def variables(base: int) -> list[tuple[int, int]]:
    """The start and size of each writable segment of the library that lies at `base`."""
    table, stride, count = struct.unpack_from("32xQ14xHH", _probe.view(base, 64))
    segments = struct.iter_unpack("II8xQ16xQ8x", _probe.view(base + table, stride * count))
    loaded = (segment[1:] for segment in segments if segment[0] == _LOADED)
    return [(base + start, size) for flags, start, size in loaded if flags & _WRITABLE]


def _unshare_statics(image: bytearray) -> None:
    """The statics of templates are GNU unique symbols, for which the first library's would do."""
    for start, size, _ in loader.sections(image, _DYNAMIC_SYMBOLS):
        for info in range(start + 4, start + size, 24):
            if image[info] >> 4 == _UNIQUE:
                image[info] = _WEAK << 4 | image[info] & 15
