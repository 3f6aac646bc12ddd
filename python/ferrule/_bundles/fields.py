"""Takes values out of JSON that nobody vouches for. All here raises `ValueError` with the cause."""

import math
import re
import reprlib
from collections.abc import Collection
from typing import Any, TypeVar

from ferrule._signature.model import Value

T = TypeVar("T")


def _refuse(name: str, expected: str, got: object) -> ValueError:
    return ValueError(f'"{name}" must be {expected}, got {reprlib.repr(got)}')


def get(fields: Any, name: str, kind: type[T]) -> T:
    if type(fields) is not dict:
        raise ValueError(f'expected an object with "{name}", got {reprlib.repr(fields)}')
    if name not in fields:
        raise ValueError(f'"{name}" is missing')
    value = fields[name]
    if type(value) is not kind:
        raise _refuse(name, f"of type {kind.__name__}", value)
    return value


def one_of(fields: Any, name: str, choices: Collection[str]) -> str:
    value = get(fields, name, str)
    if value not in choices:
        raise _refuse(name, f"one of {', '.join(choices)}", value)
    return value


def matching(fields: Any, name: str, pattern: str, expected: str) -> str:
    value = get(fields, name, str)
    if not re.fullmatch(pattern, value):
        raise _refuse(name, expected, value)
    return value


def count(fields: Any, name: str, least: int = 0, most: int = 2**63 - 1) -> int:
    value = get(fields, name, int)
    if not least <= value <= most:
        raise _refuse(name, f"from {least} to {most}", value)
    return value


def encode_value(value: Value) -> Any:
    """JSON has no NaN or infinity."""
    return (
        {"float": repr(value)} if isinstance(value, float) and not math.isfinite(value) else value
    )


def decode_value(value: Any) -> Value:
    if isinstance(value, bool | int | float | str):
        return value
    return float(one_of(value, "float", ("nan", "inf", "-inf")))
