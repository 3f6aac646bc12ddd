"""What a shared library asks of the dynamic loader, and what that has loaded."""

import ctypes
import mmap
import os
import re
import struct
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

DELETED = " (deleted)"  # It follows the path of a mapped file that is no longer there.

_Image = bytes | bytearray | mmap.mmap

ELF = b"\x7fELF\x02\x01"  # 64 bits, little-endian.
_SECTION = struct.Struct("<4xI16xQQI")  # Its kind, place in the file, size, and table of strings.
_SHT_DYNAMIC, _DT_NEEDED, _DT_RPATH, _DT_RUNPATH = 6, 1, 15, 29
_SHT_DYNSYM, _SYMBOL_BYTES = 11, 24
_TAGS = (_DT_NEEDED, _DT_RPATH, _DT_RUNPATH)


def mapped_files() -> dict[range, str]:
    """The real path of each, by its addresses."""
    try:
        text = os.fsdecode(Path("/proc/self/maps").read_bytes())
    except OSError:
        return {}
    rows = re.findall(r"^(\w+)-(\w+)(?: \S+){4} +(\S.*)", text, re.MULTILINE)
    return {range(int(start, 16), int(end, 16)): path for start, end, path in rows}


def loaded_as(name: str) -> str | None:
    """The file that any library which needs `name` now gets, if one is loaded."""
    libdl = ctypes.CDLL(None)
    libdl.dlopen.restype = ctypes.c_void_p
    handle = libdl.dlopen(os.fsencode(name), os.RTLD_NOLOAD | os.RTLD_LAZY)
    if not handle:
        return None
    # The handle is the loader's `link_map`: a base, a name, and the address of the dynamic section.
    # That name may be relative to a folder that the process has left.
    address = ctypes.cast(handle, ctypes.POINTER(ctypes.c_size_t))[2]
    libdl.dlclose(ctypes.c_void_p(handle))
    return next((path for where, path in mapped_files().items() if address in where), None)


def needs_of(path: str | Path) -> tuple[list[str], list[str]]:
    """Its libraries, by name or by path if they have no soname, and where it says to look.

    Nothing for a file that is missing or in another format: the loader reports those.
    """
    try:
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as image:
            ((at, size, strings),) = sections(image, _SHT_DYNAMIC)
            entries = struct.iter_unpack("<qQ", image[at : at + size])
            texts = [(tag, text_at(image, strings + to)) for tag, to in entries if tag in _TAGS]
    except (OSError, ValueError, LookupError, struct.error):
        return [], []
    search = ":".join(text for tag, text in texts if tag != _DT_NEEDED)
    folders = search.replace("${ORIGIN}", "$ORIGIN").replace("$ORIGIN", os.path.dirname(path))
    return [text for tag, text in texts if tag == _DT_NEEDED], [*filter(None, folders.split(":"))]


def all_needs(
    files: Iterable[Path], skipped: re.Pattern[str], search: Callable[[list[str]], Iterable[str]]
) -> dict[str, str | None]:
    """Each name that they need, directly or not, with its file if that is found.

    `search` gives the folders to look in, from those that the libraries on the way name.
    """
    found: dict[str, str | None] = {}
    pending = [(str(file), list[str]()) for file in files]
    for path, inherited in pending:
        names, named = needs_of(path)
        for name in (name for name in names if name not in found and not skipped.fullmatch(name)):
            found[name] = file = name if os.sep in name else find(name, search(named + inherited))
            if file:
                pending.append((file, named + inherited))
    return found


def find(name: str, folders: Iterable[str]) -> str | None:
    return next(filter(os.path.isfile, (os.path.join(folder, name) for folder in folders)), None)


def sections(image: _Image, kind: int, base: int = 0) -> list[tuple[int, int, int]]:
    """The place, size and strings of each of this kind, in the ELF file that starts at `base`."""
    if image[base : base + len(ELF)] != ELF:
        return []
    table, step, count = struct.unpack_from("<Q10xHH", image, base + 40)
    rows = [_SECTION.unpack_from(image, base + table + i * step) for i in range(count)]
    return [(base + at, size, base + rows[to][1]) for each, at, size, to in rows if each == kind]


def symbols(image: _Image, kind: int, base: int = 0) -> Iterator[tuple[int, str, bool]]:
    """The place and name of each that is not local, in such tables, and whether it is defined."""
    for start, size, strings in sections(image, kind, base):
        for at in range(start, start + size, _SYMBOL_BYTES):
            name, info, section = struct.unpack_from("<IBxH", image, at)
            if info >> 4:
                yield at, text_at(image, strings + name), bool(section)


def exports_of(path: str | Path) -> set[str]:
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as image:
        return {name for _, name, is_defined in symbols(image, _SHT_DYNSYM) if is_defined}


def text_at(image: _Image, at: int) -> str:
    return os.fsdecode(bytes(image[at : image.find(b"\0", at)]))
