"""Names for Python values, which stand for them in compiled programs.

A name follows from the value's contents where it can, so that the same program has the same text
in every process. Only values that would otherwise share a name are numbered.
"""

import dataclasses
import enum
import hashlib
import itertools
import re
import struct
from collections.abc import Hashable
from types import CellType, CodeType, FunctionType
from typing import Any

import numpy as np

_ADDRESS = re.compile(r" at 0x[0-9a-f]+")
_LONGEST = 40


def identity(value: Any) -> Hashable:
    """Equal for two values only if a function cannot tell them apart: not for 1, 1.0 and True."""
    kind: Any = type(value)
    if isinstance(value, np.generic):
        return kind, value.dtype, value.tobytes()
    if isinstance(value, float | complex):
        return kind, struct.pack("dd", value.real, value.imag)
    if isinstance(value, tuple):
        return kind, tuple(map(identity, value))
    if isinstance(value, frozenset):
        return kind, frozenset(map(identity, value))
    if kind in (int, bool, str, bytes) or isinstance(value, enum.Enum | type):
        return kind, value
    if dataclasses.is_dataclass(value) and kind.__eq__ is not object.__eq__:
        fields = [getattr(value, field.name, None) for field in dataclasses.fields(value)]
        return kind, tuple(identity(v) if is_hashable(v) else id(v) for v in fields)
    # An object that defines its own equality may hide such a difference, but seldom from `repr`.
    return kind, value, None if kind.__eq__ is object.__eq__ else _description(value)


def is_hashable(value: Any) -> bool:
    try:
        hash(value)
    except TypeError:
        return False
    return True


def _description(value: Any) -> str:
    if isinstance(value, frozenset):  # Its order varies between processes.
        return f"frozenset({sorted(map(_description, value))})"
    if type(value) is tuple:
        return f"({', '.join(map(_description, value))},)"
    if isinstance(value, CodeType):
        return f"{value.co_code.hex()}{value.co_names}{_description(value.co_consts)}"
    text = _ADDRESS.sub("", repr(value))
    if isinstance(value, FunctionType):
        cells = [_contents(cell) for cell in value.__closure__ or ()]
        plain = tuple(v for v in cells if isinstance(v, int | float | complex | str | bytes))
        return text + _description((value.__code__, plain))
    return text


def _contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # The variable has no value yet.
        return None


def content_name(value: Any) -> str:
    text = _description(value)
    if len(text) <= _LONGEST and text.isascii() and text.isprintable():
        return text
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:_LONGEST]


class Names:
    """Gives each distinct value a name of its own, and keeps the value."""

    def __init__(self) -> None:
        self._by_identity: dict[Hashable, str] = {}
        self._by_text: dict[str, Any] = {}

    def name_of(self, value: Hashable) -> str:
        key = identity(value)
        if (known := self._by_identity.get(key)) is not None:
            return known
        stem = content_name(value)
        names = (f"{number or ''}:{stem}" for number in itertools.count())
        name = next(each for each in names if self._by_text.setdefault(each, value) is value)
        return self._by_identity.setdefault(key, name)

    def value_of(self, text: str) -> Any:
        return self._by_text[text]
