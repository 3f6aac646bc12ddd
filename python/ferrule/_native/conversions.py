"""Finds, in the syntax tree that Clang prints, where templates mix integers with float maths.

LLVM's text would not do: `constexpr T half = T(0.5)` leaves no trace there.
"""

import re
from collections.abc import Iterator

from ferrule._source.tree import Node

_ROUNDING = rb"floor|ceil|trunc|round|rint|nearbyint"
_MATHS = (
    rb"a?(?:sin|cos|tan)h?|atan2|exp(?:2|10|m1)?|log(?:2|10|1p)?|pow|r?sqrt|cbrt|hypot|erfc?"
    rb"|erfinv|[lt]gamma|fmod|remainder|lerp|" + _ROUNDING
)
FLOAT = re.compile(rb"\b(?:float|double|half|bfloat16|(?:%b)f?)\b|\b\d+(?:\.|e-)|\W\.\d" % _MATHS)
# A type is printed as it was written, and then plainly if that differs.
_TYPE = rb"(?:'[^'\n]*':)?'(?:const )?(?P<type>[^'\n]*)'"
_CAST = re.compile(rb"> " + _TYPE + rb"[^'\n]* <FloatingTo(?:Integral|Boolean)>.*\n")
_UPDATE = re.compile(
    rb"CompoundAssignOperator [^'\n]*" + _TYPE + rb".* ComputeResultTy=.*(?:float|double)'\n"
)
_CALL = re.compile(
    rb" Function \w+ '(?:" + _MATHS + rb")' '[^'\n]*\((?P<type>(?:(?!float|double)[\w ,])+)\)"
)
_SPECIAL = re.compile(rb" CXXMethod \w+ '(?:infinity|quiet_NaN)' '(?P<type>[\w ]+) \(\)")
# What may stand between a cast and its operand.
_WRAPPERS = rb"(?:\W*(?:ParenExpr|ImplicitCastExpr|UnaryOperator .* prefix '[-+]').*\n)*"
_LITERAL = re.compile(_WRAPPERS + rb"\W*FloatingLiteral .* (\S+)\n")
_ROUNDED = re.compile(_WRAPPERS + rb"\W*CallExpr.*\n.*\n.* Function \w+ '(?:" + _ROUNDING + b")f?'")
_INTEGER = re.compile(rb"(?: ?(?:bool|char|short|int|long|(?:un)?signed))+")
_LARGEST_EXACT = 1e6  # Literals are printed with seven digits.


def find(root: Node) -> list[tuple[str, int]]:
    """Each float that becomes an integer, or float function of one: the type, and the offset."""
    instances, end = [], 0
    for node in root.find(" implicit_instantiation"):
        instances += [node] * (node.start >= end)
        end = max(end, node.end)
    return [
        (name.strip().decode(), root.at(match.start()).span[0])
        for node in instances
        for match in _matches(root.dump, node.start, node.end)
        for name in match["type"].split(b",")
        if _INTEGER.fullmatch(name)
    ]


def _matches(tree: bytes, start: int, end: int) -> Iterator[re.Match[bytes]]:
    if tree.find(b"<FloatingTo", start, end) >= 0:
        yield from (m for m in _CAST.finditer(tree, start, end) if not _is_whole(tree, m.end()))
    yield from _UPDATE.finditer(tree, start, end)
    yield from _CALL.finditer(tree, start, end)
    if not re.search(
        rb"'has_(infinity|quiet_NaN)'", tree[start:end]
    ):  # Else it knows them for zero.
        yield from _SPECIAL.finditer(tree, start, end)


def _is_whole(tree: bytes, operand: int) -> bool:
    """As `0.0` and `round(x)` are."""
    if literal := _LITERAL.match(tree, operand):
        value = float(literal[1])
        return value < _LARGEST_EXACT and value.is_integer()
    return bool(_ROUNDED.match(tree, operand))
