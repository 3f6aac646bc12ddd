"""The plain arrays and values with which an instance carries each other kind of parameter.

`ferrule/collect.h` says what the parts of a Max, a Min and a List are for.
"""

from collections.abc import Mapping
from dataclasses import replace

from ferrule._signature import dtypes
from ferrule._signature.dims import Binary, Dim
from ferrule._signature.model import AGAIN, GIVEN, ArrayParam, Form, Param, Role, StaticParam, Value

_LEAST_WINDOW = 4096


def plain_parts(param: Param, grid: tuple[Dim, ...], arguments: Mapping[str, Value]) -> list[Param]:
    """The types of `param` are known. An array that a run has no use for is empty."""
    if isinstance(param, StaticParam) and param.choices:
        return [replace(param, element="int64")]
    if not isinstance(param, ArrayParam):
        return [param]
    name, form, dims, empty = param.name, param.form, param.dims, (0,) * len(param.dims)
    param = replace(param, form=Form.PLAIN)
    if param.optional:
        return [
            replace(param, dims=dims if arguments[param.root + GIVEN] else empty, optional=False)
        ]
    if form in (Form.MAX, Form.MIN):
        bits, again = "uint64" if str(param.element).endswith("t64") else "uint32", arguments[AGAIN]
        total = "float32" if param.element in dtypes.SHORT_FLOATS else param.element
        return [
            ArrayParam(name, Role.SUM, bits, dims, maximum=not again),
            ArrayParam(f"{name}.best", Role.IN, bits, dims if again else empty),
            replace(param, name=f"{name}.total", element=total, dims=dims if again else empty),
        ]
    if form is not Form.LIST:
        return [param]
    parts = [
        param,
        ArrayParam(f"{name}.next", Role.INOUT, "int32", grid),
        ArrayParam(f"{name}.end", Role.IN, "int32", grid),
        ArrayParam(f"{name}.from", Role.IN, "int32"),
    ]
    if len(dims) - param.inner == 2:
        window = Binary("+", Binary("*", *dims[:2]), _LEAST_WINDOW)
        parts.append(ArrayParam(f"{name}.bins", Role.SUM, "int32", (window,)))
        parts.append(ArrayParam(f"{name}.order", Role.IN, "int32", dims[:2]))
    return [*parts]
