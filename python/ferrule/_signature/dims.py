"""Dims: comma-separated integer expressions such as `"h,n/2+1"`."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

MAX_RANK = 8
MAX_TOKENS = 128
INT64_MAX = 2**63 - 1

_TOKEN = re.compile(r"\s*(?:([0-9]+)|([^\W\d]\w*)|(\S))")
_PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2, "%": 2}


@dataclass(frozen=True)
class Binary:
    """`left operator right`, where `/` rounds down and `%` matches it."""

    operator: str
    left: "Dim"
    right: "Dim"

    def __str__(self) -> str:
        rank = _PRECEDENCE[self.operator]
        return f"{_grouped(self.left, rank)}{self.operator}{_grouped(self.right, rank + 1)}"


Dim: TypeAlias = int | str | Binary


def _grouped(dim: Dim, rank: int) -> str:
    loose = isinstance(dim, Binary) and _PRECEDENCE[dim.operator] < rank
    return f"({dim})" if loose else str(dim)


def parse_dims(text: str) -> tuple[tuple[Dim, ...], bool]:
    """Returns the dims, and whether `...` led them. Raises `ValueError` with the cause."""
    parts = text.split(",") if text.strip() else []
    whole_batch = bool(parts) and parts[0].strip() == "..."
    if len(parts) > MAX_RANK:
        raise ValueError(f"{len(parts)} axes, but the limit is {MAX_RANK}")
    return tuple(_Parser(part).parse() for part in parts[whole_batch:]), whole_batch


class _Parser:
    def __init__(self, text: str) -> None:
        self._tokens: list[re.Match[str]] = []
        for token in _TOKEN.finditer(text.strip()):
            if len(self._tokens) == MAX_TOKENS:
                raise ValueError(f"an axis has more than {MAX_TOKENS} tokens")
            self._tokens.append(token)
        self._tokens.reverse()

    def parse(self) -> Dim:
        dim = self._expression(1)
        if self._tokens:
            raise ValueError(f"expected an operator (+ - * / %) or a comma, got {self._next()!r}")
        return dim

    def _next(self) -> str:
        return self._tokens[-1].group().strip() if self._tokens else ""

    def _expression(self, rank: int) -> Dim:
        left = self._operand()
        while _PRECEDENCE.get(operator := self._next(), 0) >= rank:
            self._tokens.pop()
            left = Binary(operator, left, self._expression(_PRECEDENCE[operator] + 1))
        return left

    def _operand(self) -> Dim:
        if not self._tokens:
            raise ValueError("expected a name or an integer, but the axis ends")
        number, name, symbol = self._tokens.pop().groups()
        if name:
            return name
        if number:
            if len(number) > 1 and number[0] == "0":
                raise ValueError(f"{number} has a leading zero; write it in decimal")
            if len(number) > len(str(INT64_MAX)) or int(number) > INT64_MAX:
                raise ValueError(f"{number[:40]} overflows a 64-bit integer")
            return int(number)
        if symbol != "(":
            raise ValueError(f"expected a name or a non-negative integer, got {symbol!r}")
        inner = self._expression(1)
        if self._next() != ")":
            raise ValueError("a '(' is not closed")
        self._tokens.pop()
        return inner


def names_in(dim: Dim) -> Iterator[str]:
    if isinstance(dim, str):
        yield dim
    elif isinstance(dim, Binary):
        yield from names_in(dim.left)
        yield from names_in(dim.right)


def evaluate(dim: Dim, sizes: Mapping[str, Any]) -> Any:
    """The value of `dim`, for integer or symbolic sizes. Raises `ValueError` with the cause."""
    if not isinstance(dim, Binary):
        return sizes[dim] if isinstance(dim, str) else dim
    left, right = evaluate(dim.left, sizes), evaluate(dim.right, sizes)
    if dim.operator in "/%" and isinstance(right, int) and right == 0:
        raise ValueError("divides by zero")
    match dim.operator:
        case "+":
            value = left + right
        case "-":
            value = left - right
        case "*":
            value = left * right
        case "/":
            value = left // right
        case _:
            value = left % right
    if isinstance(value, int) and abs(value) > INT64_MAX:
        raise ValueError("overflows a 64-bit integer")
    return value
