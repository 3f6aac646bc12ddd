"""Calls that are like a recorded one, and likely to be valid too.

A variant may still break a handler's preconditions. So its errors, crashes and stray accesses
prove nothing: it serves to show whether one call affects another.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ferrule._check.calls import Attributes, Buffer, Call, Values
from ferrule._check.values import is_inexact, widen


def _on_data(call: Call, change: Callable[[Values], Values]) -> Call:
    operands = (each.holding(change(each.values)) if each.size else each for each in call.operands)
    return replace(call, operands=tuple(operands))


def _scaled(values: Values, factor: float = 0.75) -> Values:
    """With a positive factor it keeps signs, order, symmetry and all indices."""
    return widen(values) * factor if is_inexact(values.dtype) else values


def _mirrored(values: Values) -> Values:
    if is_inexact(values.dtype):
        return widen(values[::-1]) * 0.625
    if values.dtype != np.bool_ and 0 < values.min() == values.max():
        return values - 1  # a count, a shift or a seed
    # Integers stay within their range, but a histogram or a sum of them changes.
    return np.asarray(np.minimum(values[::-1], np.sort(values)[2 * (values.size - 1) // 3]))


def _inside_reversed(values: Values) -> Values:
    """Keeps the ends and the sum, which is all that a lazy cache key looks at."""
    return np.concatenate([values[:1], values[-2:0:-1], values[1:][-1:]])


def _other_attributes(attributes: Attributes) -> Attributes:
    def change(code: int, value: object) -> object:
        if isinstance(value, tuple):
            return _other_attributes(value)
        assert isinstance(value, bytes)
        buffer = Buffer(code, (), value)
        return buffer.holding(_scaled(buffer.values)).data

    return tuple((name, kind, code, change(code, value)) for name, kind, code, value in attributes)


def _smaller(call: Call) -> Call:
    """Shortens the last axis of the first array, and every other axis of that length."""
    shapes = [each.shape for each in call.operands + call.results if each.shape]
    length = shapes[0][-1] if shapes else 0
    packed = any(each.size != each.dtype.itemsize * np.prod(each.shape) for each in call.operands)
    if length < 2 or packed or not call.site.row_major:
        return call

    def shorten(buffer: Buffer) -> Buffer:
        shape = tuple(n // 2 if n == length else n for n in buffer.shape)
        smaller = Buffer(buffer.code, shape)
        if not buffer.data:
            return smaller
        return smaller.holding(buffer.values.reshape(buffer.shape)[tuple(map(slice, shape))])

    operands, results = (tuple(map(shorten, each)) for each in (call.operands, call.results))
    return replace(call, operands=operands, results=results)


def altered(call: Call) -> dict[str, Call]:
    """By what was changed."""
    calls = {
        "other values": _on_data(call, _mirrored),
        "scaled values": _on_data(call, _scaled),
        "negated values": _on_data(call, lambda values: _scaled(values, -1.5)),
        "the same values in another order": _on_data(call, _inside_reversed),
    }
    # The attributes of jaxlib's and Ferrule's own targets encode the shapes.
    if call.site.origin in ("user", "simulator") and not call.site.op_key:
        calls["other attributes"] = replace(call, attributes=_other_attributes(call.attributes))
        calls["smaller arrays"] = _smaller(call)
    return calls
