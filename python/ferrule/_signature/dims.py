"""Dims: comma-separated integer expressions such as `"h,n/2+1"`."""

import ast
import contextlib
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
_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Mod: "%"}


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
    tokens = _TOKEN.findall(text)
    if len(tokens) > MAX_TOKENS:
        raise ValueError(f"an axis has more than {MAX_TOKENS} tokens")

    def read(node: ast.expr) -> Dim:
        match node:
            case ast.Name(name):
                return _operand(tokens[int(name[1:])])
            case ast.BinOp(left, operator, right):
                return Binary(_OPERATORS[type(operator)], read(left), read(right))
            case ast.Call(ast.Name() as function, [_, *_] as operands):
                if not (symbol := _FUNCTIONS.get(name := str(read(function)))):
                    raise ValueError(f"the only functions in dims are min and max, got {name}")
                return functools.reduce(functools.partial(Binary, symbol), map(read, operands))
        raise SyntaxError

    # Python sees each operand as its position, as it would reserve some names and respell others.
    outline = " ".join(t if t in "+-*/%()," else f"_{i}" for i, t in enumerate(tokens))
    with contextlib.suppress(SyntaxError):
        if ", )" not in outline and ") (" not in outline:  # Python takes `min(n,)` and `(min)(n)`.
            return read(ast.parse(outline, mode="eval").body)
    raise ValueError(
        "expected a name, a non-negative integer, or + - * / %, min(...) or max(...) of those, "
        f"got {text.strip()[:100]!r}"
    )


def _operand(token: str) -> Dim:
    if re.match(_NAME, token):
        return token
    if not re.fullmatch("0|[1-9][0-9]*", token):
        raise ValueError(f"expected a name or an integer with no leading zero, got {token[:40]!r}")
    if len(token) > len(str(INT64_MAX)) or int(token) > INT64_MAX:
        raise ValueError(f"{token[:40]} overflows a 64-bit integer")
    return int(token)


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
