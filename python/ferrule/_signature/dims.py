"""Dims: comma-separated integer expressions such as `"h,n/2+1"`."""

import functools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from operator import add, floordiv, mod, mul, sub
from typing import Any, TypeAlias

MAX_RANK = 8
MAX_TOKENS = 128
INT64_MAX = 2**63 - 1

_NAME = r"[^\W\d]\w*"
_TOKEN = re.compile(rf"[0-9]+|{_NAME}|\S")
_PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2, "%": 2}
_OPERATIONS: dict[str, Callable[..., Any]]
_OPERATIONS = {"+": add, "-": sub, "*": mul, "/": floordiv, "%": mod, "<": min, ">": max}
_FUNCTIONS = {"min": "<", "max": ">"}


@dataclass(frozen=True)
class Binary:
    """`left operator right`, where `/` rounds down, `%` matches it, and `<` and `>` choose."""

    operator: str
    left: "Dim"
    right: "Dim"

    def __str__(self) -> str:
        if not (rank := _PRECEDENCE.get(self.operator)):
            return f"{_OPERATIONS[self.operator].__name__}({self.left},{self.right})"
        return f"{_grouped(self.left, rank)}{self.operator}{_grouped(self.right, rank + 1)}"


Dim: TypeAlias = int | str | Binary


def _grouped(dim: Dim, rank: int) -> str:
    loose = isinstance(dim, Binary) and _PRECEDENCE.get(dim.operator, rank) < rank
    return f"({dim})" if loose else str(dim)


def parse_dims(text: str) -> tuple[tuple[Dim, ...], bool]:
    """Returns the dims, and whether `...` led them. Raises `ValueError` with the cause."""
    parts = [""] * bool(text.strip())
    for character in text.strip():
        if character == "," and parts[-1].count("(") <= parts[-1].count(")"):
            parts.append("")
        else:
            parts[-1] += character
    whole_batch = bool(parts) and parts[0].strip() == "..."
    if len(parts) > MAX_RANK:
        raise ValueError(f"{len(parts)} axes, but the limit is {MAX_RANK}")
    return tuple(map(_parse, parts[whole_batch:])), whole_batch


def spell_dims(dims: Iterable[Dim], whole_batch: bool = False) -> str:
    return ",".join(["..."] * whole_batch + [str(dim) for dim in dims])


def _parse(text: str) -> Dim:
    rest = _TOKEN.findall(text)[::-1]
    if len(rest) > MAX_TOKENS:
        raise ValueError(f"an axis has more than {MAX_TOKENS} tokens")
    dim = _expression(rest, 1)
    if rest:
        raise ValueError(f"expected an operator (+ - * / %) or a comma, got {rest[-1]!r}")
    return dim


def _expression(rest: list[str], rank: int) -> Dim:
    """Takes its tokens off the end of `rest`."""
    left = _operand(rest)
    while rest and (own := _PRECEDENCE.get(rest[-1], 0)) >= rank:
        left = Binary(rest.pop(), left, _expression(rest, own + 1))
    return left


def _operand(rest: list[str]) -> Dim:
    if not rest:
        raise ValueError("expected a name or an integer, but the axis ends")
    if re.match(_NAME, token := rest.pop()):
        return _call(token, rest) if rest[-1:] == ["("] else token
    if token.isascii() and token.isdigit():
        if len(token) > 1 and token[0] == "0":
            raise ValueError(f"{token} has a leading zero; write it in decimal")
        if len(token) > len(str(INT64_MAX)) or int(token) > INT64_MAX:
            raise ValueError(f"{token[:40]} overflows a 64-bit integer")
        return int(token)
    if token != "(":
        raise ValueError(f"expected a name or a non-negative integer, got {token!r}")
    inner = _expression(rest, 1)
    if not rest or rest.pop() != ")":
        raise ValueError("a '(' is not closed")
    return inner


def _call(name: str, rest: list[str]) -> Dim:
    if name not in _FUNCTIONS:
        raise ValueError(f"the only functions in dims are min and max, got {name}")
    operands: list[Dim] = []
    while rest and rest.pop() == ("," if operands else "("):
        operands.append(_expression(rest, 1))
        if rest[-1:] == [")"]:
            rest.pop()
            return functools.reduce(functools.partial(Binary, _FUNCTIONS[name]), operands)
    raise ValueError(f"expected a comma or a ')' in {name}(...)")


def parts_of(dim: Dim) -> Iterator[Dim]:
    """Each after its operands."""
    if isinstance(dim, Binary):
        yield from parts_of(dim.left)
        yield from parts_of(dim.right)
    yield dim


def names_in(dim: Dim) -> Iterator[str]:
    return (part for part in parts_of(dim) if isinstance(part, str))


def evaluate(dim: Dim, sizes: Mapping[str, Any]) -> Any:
    """The value of `dim`, for integer or symbolic sizes. Raises `ValueError` with the cause."""
    if not isinstance(dim, Binary):
        return sizes[dim] if isinstance(dim, str) else dim
    left, right = evaluate(dim.left, sizes), evaluate(dim.right, sizes)
    if dim.operator in "/%" and isinstance(right, int) and right == 0:
        raise ValueError("divides by zero")
    value = _OPERATIONS[dim.operator](left, right)
    if isinstance(value, int) and abs(value) > INT64_MAX:
        raise ValueError("overflows a 64-bit integer")
    return value
