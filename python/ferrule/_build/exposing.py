"""Copies an object file or a static library so that a shared library can export its symbols."""

import re
import struct
from collections.abc import Container
from pathlib import Path

from ferrule._build import cache, loader

_OBJECT = re.compile(rb"(?:\A|`\n)(?=%s)" % loader.ELF)  # A member follows its header.
_SHT_SYMTAB, _SYMBOL_BYTES, _VISIBILITY = 2, 24, 0b11


def exposed(path: str, names: Container[str]) -> tuple[str, list[str]]:
    """The copy, and its symbols for the functions and variables that have one of these names."""
    image, symbols = bytearray(original := Path(path).read_bytes()), []
    for base in (found.end() for found in _OBJECT.finditer(original)):
        for start, size, strings in loader.sections(original, _SHT_SYMTAB, base):
            for at in range(start, start + size, _SYMBOL_BYTES):
                name, info, section = struct.unpack_from("<IBxH", image, at)
                image[at + 5] &= ~_VISIBILITY
                if section and info >> 4:  # It is defined here, and not local.
                    symbols.append(loader.text_at(original, strings + name))
    if image != original:
        path = str(cache.stored(Path(path).name, bytes(image)))
    return path, [symbol for symbol in symbols if _unmangled(symbol) in names]


def _unmangled(symbol: str) -> str:
    """Without its scopes and its parameters."""
    name, rest = symbol, re.sub(r"^_Z(NK?)?", "", symbol)
    while length := re.match(r"\d+", rest):
        end = length.end() + int(length[0])
        name, rest = rest[length.end() : end], rest[end:] * symbol.startswith("_ZN")
    return name
