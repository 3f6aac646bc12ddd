"""Follows what is known of an integer: its value, or how it moves with the counters of loops.

An integer has a slope in a counter if it is linear between its kinks. Each kink is monotonic where
the kinks inside it are constant. So if all are equal at two counts, the integer is linear between.
"""

import itertools
import operator
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from ferrule._derivatives.reversal.steps import AD, Value, Variable, combined

INDEX_TYPE = re.compile(r"(::)?(std::)?(int|long|long long|int(32|64)_t|s?size_t|ptrdiff_t)")
PLAIN_TYPE = re.compile(rf"{INDEX_TYPE.pattern}|bool|float|double|unsigned|(std::)?u?int\d+_t")
DECIMAL = re.compile(r"0|[1-9]\d{0,8}")
# These give 0 for a divisor of 0, so that they may be moved out of a branch.
DIVISIONS = {"/": f"{AD}::quotient({{0}}, {{1}})", "%": f"{AD}::modulo({{0}}, {{1}})"}

_FOLDED: dict[str, Callable[[int, int], int | None]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda a, b: a // b if a >= 0 and b > 0 else None,
    "%": lambda a, b: a % b if a >= 0 and b > 0 else None,
}
_SHORT_PERIOD = 16


def number(constant: int) -> Value:
    return Value(str(constant), integer=True, constant=constant)


def counting(counter: Variable, from_data: bool) -> Value:
    slopes = frozenset({(counter, 1)})
    return Value(counter.name, frozenset({counter}), None, from_data, True, slopes=slopes)


def defined_number(declaration: str) -> int | None:
    """The 3 of `constexpr int n = 3;`."""
    found = re.fullmatch(
        r"(?:(?:static|inline|const|constexpr) )+(.*) \w+ ?= ?(\d+) ?;", declaration
    )
    valid = found and INDEX_TYPE.fullmatch(re.sub(" ?:: ?", "::", found[1]))
    return int(found[2]) if found and valid and DECIMAL.fullmatch(found[2]) else None


def _following(
    result: Value,
    operands: Sequence[Value],
    rule: Callable[..., int | None],
    kinks: Iterable[Value] = (),
) -> Value:
    if not all(operand.integer for operand in operands):
        return result
    slopes = set()
    for counter in {counter for operand in operands for counter, _ in operand.slopes}:
        given = [operand.slope(counter) for operand in operands]
        if None not in given and (slope := rule(*given)) is not None:
            slopes.add((counter, slope))
    every = frozenset(kinks).union(*(operand.kinks for operand in operands))
    return replace(result, integer=True, slopes=frozenset(slopes), kinks=every)


def _side(a: Value, b: Value | None = None) -> Value:
    return combined(f"{AD}::side({{0}}, {{1}})", [a, b or number(0)])


def _steepest(*slopes: int) -> int:
    return max(slopes, key=abs)


def test(result: Value, operands: Sequence[Value]) -> Value:
    """Of `!`, `&&` and `||`."""
    return _following(result, operands, lambda *slopes: 0, map(_side, operands))


def choice(result: Value, condition: Value, yes: Value, no: Value) -> Value:
    return _following(result, [condition, yes, no], _steepest, [_side(condition)])


def function(result: Value, name: str, operands: Sequence[Value]) -> Value:
    if name not in ("min", "max", "clamp"):
        return result
    sides = itertools.starmap(_side, itertools.combinations(operands, 2))
    return _following(result, operands, _steepest, sides)


def converted(result: Value, type_text: str, value: Value) -> Value:
    if not INDEX_TYPE.fullmatch(type_text):
        return result
    wraps = "size_t" in type_text and (value.constant or 0) < 0
    result = _following(result, [value], _steepest)
    return replace(result, integer=True, constant=None if wraps else value.constant)


def binary(result: Value, symbol: str, left: Value, right: Value) -> Value:
    operands = [left, right]
    if symbol in ("<", "<=", ">", ">=", "==", "!="):
        return _following(result, operands, lambda *slopes: 0, [_side(left, right)])
    if symbol not in _FOLDED:
        return result
    if left.constant is not None and right.constant is not None:
        constant = _FOLDED[symbol](left.constant, right.constant)
        fits = constant is not None and abs(constant) < 1 << 31
        return replace(result, integer=True, constant=constant if fits else None)
    factor = left.constant or right.constant
    if symbol in "+-":
        return _following(result, operands, _FOLDED[symbol])
    if symbol == "*" and factor:
        return _following(result, operands, lambda a, b: (a + b) * factor)
    if symbol == "%" and not right.slopes and not 0 < (right.constant or 0) <= _SHORT_PERIOD:
        kinks = [_side(left), combined(DIVISIONS["/"], operands)]
        return _following(result, operands, _steepest, kinks)
    return _following(result, operands, lambda *slopes: None)
