"""Finds, in the syntax tree that Clang prints, where templates mix integers with float maths.

LLVM's text would not do: `constexpr T half = T(0.5)` leaves no trace there.
"""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

VERSION = 3  # Changes whenever `find` does.

_ROUNDING = rb"floor|ceil|trunc|round|rint|nearbyint"
_MATHS = (
    rb"a?(?:sin|cos|tan)h?|atan2|exp(?:2|10|m1)?|log(?:2|10|1p)?|pow|r?sqrt|cbrt|hypot|erfc?"
    rb"|erfinv|[lt]gamma|fmod|remainder|lerp|" + _ROUNDING
)
# A type is printed as it was written, and then plainly if that differs.
_TYPE = rb"(?:'[^'\n]*':)?'(?:const )?(?P<type>[^'\n]*)'"
_INSTANTIATED = re.compile(rb" implicit_instantiation")
_CAST = re.compile(rb"> " + _TYPE + rb"[^'\n]* <FloatingTo(?:Integral|Boolean)>.*\n")
_UPDATE = re.compile(
    rb"CompoundAssignOperator [^'\n]*" + _TYPE + rb".* ComputeResultTy=.*(?:float|double)'\n"
)
_CALL = re.compile(
    rb" Function \w+ '(?:" + _MATHS + rb")' '[^'\n]*\((?P<type>(?:(?!float|double)[\w ,])+)\)"
)
# What may stand between a cast and its operand.
_WRAPPERS = rb"(?:\W*(?:ParenExpr|ImplicitCastExpr|UnaryOperator .* prefix '[-+]').*\n)*"
_LITERAL = re.compile(_WRAPPERS + rb"\W*FloatingLiteral .* (\S+)\n")
_ROUNDED = re.compile(_WRAPPERS + rb"\W*CallExpr.*\n.*\n.* Function \w+ '(?:" + _ROUNDING + b")f?'")
_PLACE = re.compile(rb"(?:<|, |> )([^ <>,:][^>,:]*>?|<[\w -]+>):(\d+):\d+")
_INTEGER = re.compile(rb"(?: ?(?:bool|char|short|int|long|(?:un)?signed))+")
_LARGEST_EXACT = 1e6  # Literals are printed with seven digits.


class Conversion(NamedTuple):
    """A float that becomes the integer `type`, or a float function of that type."""

    type: str
    file: str
    line: int


def find(tree: bytes) -> bytes:
    """JSON of each `Conversion`."""
    found = [
        Conversion(name.strip().decode(), *_place(tree, match.start()))
        for start, end in _instantiations(tree)
        for match in _matches(tree, start, end)
        for name in match["type"].split(b",")
        if _INTEGER.fullmatch(name)
    ]
    return json.dumps(found).encode()


def _instantiations(tree: bytes) -> Iterator[tuple[int, int]]:
    end = 0
    while found := _INSTANTIATED.search(tree, end):
        start = tree.rfind(b"\n", 0, found.start()) + 1
        depth = tree.index(b"-", start) - start
        sibling = re.compile(rb"\n[| ]{0,%d}[|`]-" % (depth - 1)).search(tree, start)
        end = sibling.end() if sibling else len(tree)
        yield start, end


def _matches(tree: bytes, start: int, end: int) -> Iterator[re.Match[bytes]]:
    if tree.find(b"<FloatingTo", start, end) >= 0:
        yield from (m for m in _CAST.finditer(tree, start, end) if not _is_whole(tree, m.end()))
    yield from _UPDATE.finditer(tree, start, end)
    yield from _CALL.finditer(tree, start, end)


def _is_whole(tree: bytes, operand: int) -> bool:
    """As `0.0` and `round(x)` are."""
    if literal := _LITERAL.match(tree, operand):
        value = float(literal[1])
        return value < _LARGEST_EXACT and value.is_integer()
    return bool(_ROUNDED.match(tree, operand))


def _place(tree: bytes, position: int) -> tuple[str, int]:
    """Clang prints a file's name and a line's number only where they change."""
    end, lines = tree.index(b"\n", position), []
    while end > 0:
        start = tree.rfind(b"\n", 0, end)
        for file, line in reversed(_PLACE.findall(tree[start + 1 : end].partition(b"'")[0])):
            lines.append(int(line))
            if file != b"line":
                return file.decode(errors="replace"), lines[0]
        end = start
    return "", 0
