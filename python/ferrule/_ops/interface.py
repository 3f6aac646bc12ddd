"""An op as Python sees it: its parameters, its results and its help."""

import collections
import functools
import inspect
from collections.abc import Iterator
from typing import Any

from ferrule._signature.model import (
    ArrayParam,
    Expression,
    Generic,
    Role,
    Signature,
    StaticParam,
    ValueParam,
    python_name,
)

REQUIRED = inspect.Parameter.empty


def _keywords(signature: Signature) -> Iterator[tuple[str, Any, str]]:
    """Each keyword-only parameter, with its default or `REQUIRED`, and its line of help.

    A dim or a type that a `Sum`'s starting array can give defaults to None.
    """
    sums = [p for p in signature.results if p.role is Role.SUM]
    for p in signature.params:
        if isinstance(p, StaticParam):
            yield p.name, REQUIRED if p.default is None else p.default, f"{p.element}, static"
        elif isinstance(p, ArrayParam) and p in sums:
            yield p.name, None, f"{_array_type(p)}, the array to add into; zeros if left out"
    for name in signature.free_dims:
        is_given = any(name in p.dims for p in sums)
        yield name, None if is_given else REQUIRED, "int, the length of that dim"
    for t in signature.template:
        default: Any = REQUIRED if t.default is None else t.default
        if isinstance(t, ValueParam):
            is_given = any(t.name in p.dims for p in signature.arguments)
            yield t.name, None if is_given else default, f"{t.element}, a compile-time constant"
        elif not any(p.names(t.name) for p in signature.arguments):
            if isinstance(default, Generic):
                default = Expression(str(default))
            elif any(p.names(t.name) for p in sums):
                default = t.default
            yield t.name, default, "dtype, a compile-time constant"


def keyword_defaults(signature: Signature) -> dict[str, Any]:
    return {name: default for name, default, _ in _keywords(signature)}


def python_signature(signature: Signature) -> inspect.Signature:
    parameter = inspect.Parameter
    arguments = [
        parameter(python_name(p.name), parameter.POSITIONAL_OR_KEYWORD) for p in signature.arguments
    ]
    keywords = [
        parameter(python_name(name), parameter.KEYWORD_ONLY, default=default)
        for name, default in keyword_defaults(signature).items()
    ]
    return inspect.Signature(arguments + keywords)


@functools.cache
def results_type(op: str, fields: tuple[str, ...]) -> Any:
    """One class for each op's results, so that they have one pytree structure across loads."""
    base: Any = collections.namedtuple("Results", map(python_name, fields), rename=True)  # type: ignore[misc]
    return type(
        f"{op}_results",
        (base,),
        {"__slots__": (), "__reduce__": lambda self: (_make_results, (op, fields, tuple(self)))},
    )


def _make_results(op: str, fields: tuple[str, ...], values: tuple[Any, ...]) -> Any:
    return results_type(op, fields)(*values)


def _array_type(array: ArrayParam) -> str:
    dims = [*(() if array.role is Role.SUM else ("...",)), *map(str, array.dims)]
    return f"{array.element}[{', '.join(dims)}]"


def docstring(signature: Signature) -> str:
    arguments = [(p.name, _array_type(p)) for p in signature.arguments]
    arguments += [(name, text) for name, _, text in _keywords(signature)]
    results = [(p.name, _array_type(p)) for p in signature.results]
    sections = [signature.doc] if signature.doc else []
    for title, lines in (("Args", arguments), ("Returns", results)):
        if body := "".join(f"\n  {python_name(name)}: {text}" for name, text in lines):
            sections.append(f"{title}:{body}")
    return "\n\n".join(sections)
