"""Copies an object file or a static library so that a shared library can export its symbols."""

import re
from collections.abc import Container
from pathlib import Path

from ferrule._build import cache, loader

_OBJECT = re.compile(rb"(?:\A|`\n)(?=%s)" % loader.ELF)  # A member follows its header.
_SHT_SYMTAB, _VISIBILITY = 2, 0b11


def exposed(path: str, names: Container[str]) -> tuple[str, list[str]]:
    """The copy, and its symbols for the functions and variables that have one of these names."""
    image, symbols = bytearray(original := Path(path).read_bytes()), []
    for base in (found.end() for found in _OBJECT.finditer(original)):
        for at, name, is_defined in loader.symbols(original, _SHT_SYMTAB, base):
            image[at + 5] &= ~_VISIBILITY
            symbols += [name] * is_defined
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
