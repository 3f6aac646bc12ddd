"""Asks the dynamic loader which files this process has loaded. Only Linux tells."""

import ctypes
import os
import sys
from pathlib import Path

DELETED = " (deleted)"  # It follows the path of a mapped file that is no longer there.

_RTLD_DI_LINKMAP = 2


class _LinkMap(ctypes.Structure):
    _fields_ = (("base", ctypes.c_size_t), ("name", ctypes.c_char_p), ("dynamic", ctypes.c_size_t))


def mapped_files() -> dict[range, str]:
    """The real path of each, by its addresses."""
    try:
        lines = os.fsdecode(Path("/proc/self/maps").read_bytes()).split("\n")
    except OSError:
        return {}
    files = {}
    for fields in (line.split(maxsplit=5) for line in lines):
        if len(fields) == 6:
            start, end = fields[0].split("-")
            files[range(int(start, 16), int(end, 16))] = fields[5]
    return files


def loaded_as(name: str) -> str | None:
    """The file that any library which needs `name` now gets, if one is loaded."""
    if sys.platform != "linux":
        return None
    libdl = ctypes.CDLL(None)
    libdl.dlopen.restype = ctypes.c_void_p
    handle = libdl.dlopen(os.fsencode(name), os.RTLD_NOLOAD | os.RTLD_LAZY)
    if not handle:
        return None
    try:
        # The loader's own record of the path may be relative to a folder that the process has left.
        link = ctypes.POINTER(_LinkMap)()
        libdl.dlinfo(ctypes.c_void_p(handle), _RTLD_DI_LINKMAP, ctypes.byref(link))
        address = link.contents.dynamic
        return next((path for where, path in mapped_files().items() if address in where), None)
    finally:
        libdl.dlclose(ctypes.c_void_p(handle))
