"""Refuses code that would run another shared library than its own, because the two have one name.

The dynamic loader keeps one library of each name, whatever its folder, and looks in
`LD_LIBRARY_PATH` before the folders that the code names.
"""

import contextlib
import ctypes
import glob
import os
import re
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path

from ferrule._build import inputs, loader, toolchain

# Any copy of a compiler's runtime or of CUDA's libraries serves, and JAX may have loaded its own.
_INTERCHANGEABLE = re.compile(
    r"(ld-linux.*|lib(c|m|mvec|dl|rt|pthread|stdc\+\+|c\+\+(abi)?|gcc_s|atomic|[gi]?omp5?|gfortran"
    r"|quadmath|[atl]san|ubsan|cu(da|dart|blas|blasLt|dnn\w*|fftw?|pti|rand|solver|sparse)|nccl"
    r"|nvrtc.*|nvJitLink))\.so.*"
)
# A C function, but not of an allocator, of which a process can have only one.
_PLAIN = re.compile(r"(?!_|(m|c|re|aligned_)alloc$|free$|posix_memalign$)")

# The contents of the libraries that ops have loaded from folders of their own, by real path. The
# files may since be gone, as when a bundle was built again.
_brought: dict[str, str] = {}
_opening = threading.RLock()


@contextlib.contextmanager
def guarded(code: Path) -> Iterator[None]:
    """For around the opening of `code`. Raises `RuntimeError` with the cause."""
    needed = _libraries_of(code)
    with _opening:
        absent = [name for name, own in needed.items() if not _check(name, own)]
        with _own_symbols_first(code, filter(None, needed.values())):
            yield
        for name in absent:
            if (loaded := _check(name, needed[name])) and loaded == needed[name]:
                _brought[loaded] = inputs.hash_of(loaded)


@contextlib.contextmanager
def _own_symbols_first(code: Path, libraries: Iterable[str]) -> Iterator[None]:
    """The loader prefers the process's `crc32` or `step` to that of the code's own library.

    Only then is the order changed, as that would also pass over a preloaded allocator.
    """
    own = {name for path in libraries for name in filter(_PLAIN.match, loader.exports_of(path))}
    process, libc = ctypes.CDLL(None), own and loader.loaded_as("libc.so.6")
    retired = loader.exports_of(libc) if libc else ()  # `dlsym` skips some.
    with contextlib.ExitStack() as opened:
        if any(name in retired or hasattr(process, name) for name in own):
            process.dlopen.restype = ctypes.c_void_p
            if handle := process.dlopen(os.fsencode(code), os.RTLD_NOW | os.RTLD_DEEPBIND):
                opened.callback(process.dlclose, ctypes.c_void_p(handle))
        yield


def is_stale(path: str) -> bool:
    """Whether the library at this real path was built anew after the process loaded it."""
    is_replaced = path + loader.DELETED in loader.mapped_files().values()
    return is_replaced and _brought.get(path) != inputs.hash_of(path)


def _libraries_of(code: Path) -> dict[str, str | None]:
    """Each name that it needs, directly or not, with the file unless that is the machine's."""

    def own(folders: list[str]) -> Iterator[str]:
        return (folder for folder in folders if os.path.realpath(folder) not in _system_folders())

    found = loader.all_needs([code], _INTERCHANGEABLE, own)
    return {name: file and os.path.realpath(file) for name, file in found.items()}


def _system_folders() -> list[str]:
    patterns = (f"{top}/lib{end}" for top in ("", "/usr") for end in ("", "64", "/*-linux-*"))
    return [folder for pattern in patterns for folder in glob.glob(pattern)]


def _check(name: str, own: str | None) -> str | None:
    """Returns the file that is loaded as `name`, if any."""
    mapped = loader.loaded_as(name)
    if mapped is None:
        return None
    loaded, wanted = mapped.removesuffix(loader.DELETED), own
    if own is None and loaded in _brought:
        search = (*toolchain.search_path("LD_LIBRARY_PATH"), "/usr/local/lib", *_system_folders())
        wanted = loader.find(name, search)
    if wanted is None or os.path.realpath(wanted) == loaded:
        return loaded
    if inputs.hash_of(wanted) != (_brought.get(loaded) or inputs.hash_of(mapped)):
        raise RuntimeError(
            f"it needs {wanted}, but this process has {loaded} as {name}, and can have only one "
            "library of that name; give the two different names and sonames, link one statically, "
            "or use a process that neither loads the other nor has its folder in LD_LIBRARY_PATH"
        )
    return loaded
