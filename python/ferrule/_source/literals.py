"""The values of plain C++ literals. Anything less plain is left to the compiler."""

import math
import re

import numpy as np

from ferrule._signature import dtypes
from ferrule._signature.model import Value
from ferrule._source.tokens import Tokens, words

_INTEGER = re.compile(
    r"(0x[0-9a-f]{1,16}|0b[01]{1,64}|0[0-7]{0,22}|[1-9]\d{0,19})(u?l{0,2}|l{1,2}u)"
)
_FLOAT = re.compile(r"((?:\d+\.\d*|\.\d+)(?:e[+-]?\d+)?|\d+e[+-]?\d+)(f?)")
_STRING = re.compile(r'(?:R"([^\s()\\]*)\((.*)\)\1"|"([^\\]*)")(?:sv)?', re.DOTALL)


def string(tokens: Tokens) -> str | None:
    """The text of one or more adjacent string literals that have no escapes."""
    found = [
        match[2] or match[3] or "" for token in tokens if (match := _STRING.fullmatch(token.text))
    ]
    return "".join(found) if tokens and len(found) == len(tokens) else None


def number(tokens: Tokens) -> bool | int | float | None:
    """The exact value of a literal, perhaps signed or in parentheses."""
    text = words(tokens)
    while len(text) > 2 and text[0] + text[-1] in ("()", "{}"):
        text = text[1:-1]
    if text in (["true"], ["false"]):
        return text == ["true"]
    if text == ["{", "}"]:
        return 0
    if not text or text[:-1] not in ([], ["-"], ["+"]):
        return None
    sign, digits = -1 if text[0] == "-" else 1, text[-1].replace("'", "").lower()
    if match := _INTEGER.fullmatch(digits):
        value = int(match[1], 8 if re.fullmatch(r"0\d+", match[1]) else 0)
        # Negating an unsigned number wraps around, and a large hex or octal one is unsigned.
        unsigned = "u" in match[2] or (value >= 2**31 and digits[0] == "0")
        return None if sign < 0 and unsigned else sign * value
    if match := _FLOAT.fullmatch(digits):
        return sign * (_single(float(match[1])) if match[2] else float(match[1]))
    return None


def _single(value: float) -> float:
    with np.errstate(all="ignore"):
        return float(np.float32(value))


def converted(value: Value | None, element: str) -> Value | None:
    """`value` as a parameter of the dtype `element` holds it, if that is plain to see."""
    if value is None or isinstance(value, str):
        return value
    if element == "bool":
        return bool(value)
    if element == "float32":
        # The shortest number that stands for this float: 1e-06, not 9.999999974752427e-07.
        exact = _single(value)
        short = float(str(np.float32(exact)))
        return short if _single(short) == exact else exact
    if element in dtypes.FLOATS:
        return float(value)
    if not math.isfinite(value) or not np.iinfo(element).min <= value <= np.iinfo(element).max:
        return None
    return int(value)
