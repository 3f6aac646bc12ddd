"""Reads what a shared library asks of the dynamic loader."""

import mmap
import os
import struct
from dataclasses import dataclass
from pathlib import Path

_MAGIC = b"\x7fELF\x02\x01"  # 64 bits, little-endian.
_SEGMENT = struct.Struct("<I4xQQ8xQ")  # Its kind, place in the file, address and size.
_PT_LOAD, _PT_DYNAMIC = 1, 2
_DT_NEEDED, _DT_STRTAB, _DT_RPATH, _DT_RUNPATH = 1, 5, 15, 29


def needs_of(path: str | Path) -> tuple[list[str], list[str]]:
    """Its libraries, by name or by path if they have no soname, and where it says to look.

    Nothing for a file that is missing or in another format: the loader reports those.
    """
    try:
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as image:
            texts = _dynamic_texts(image) if image[: len(_MAGIC)] == _MAGIC else []
    except (OSError, ValueError, LookupError, struct.error):
        return [], []
    search = ":".join(text for tag, text in texts if tag != _DT_NEEDED)
    for spelling in ("$ORIGIN", "${ORIGIN}"):
        search = search.replace(spelling, os.path.dirname(path))
    libraries = [text for tag, text in texts if tag == _DT_NEEDED]
    return libraries, list(filter(None, search.split(":")))


def _dynamic_texts(image: mmap.mmap) -> list[tuple[int, str]]:
    table, step, count = struct.unpack_from("<Q14xHH", image, 32)
    segments = [_SEGMENT.unpack_from(image, table + i * step) for i in range(count)]
    dynamic = (image[at : at + size] for kind, at, _, size in segments if kind == _PT_DYNAMIC)
    entries = list(struct.iter_unpack("<qQ", b"".join(dynamic)))
    address = dict(entries)[_DT_STRTAB]
    (strings,) = (
        at + address - start
        for kind, at, start, size in segments
        if kind == _PT_LOAD and start <= address < start + size
    )
    return [
        (tag, os.fsdecode(image[strings + offset : image.find(b"\0", strings + offset)]))
        for tag, offset in entries
        if tag in (_DT_NEEDED, _DT_RPATH, _DT_RUNPATH)
    ]
