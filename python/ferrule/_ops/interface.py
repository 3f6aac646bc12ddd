"""An op as Python sees it: its parameters, its results and its help."""

import collections
import functools
import inspect
from typing import Any

from ferrule._signature.model import (
    ArrayParam,
    Expression,
    Generic,
    Role,
    Signature,
    TypeParam,
    ValueParam,
    python_name,
)

REQUIRED = inspect.Parameter.empty


def _names_type(array: ArrayParam, param: TypeParam) -> bool:
    return isinstance(array.element, Generic) and array.element.name == param.name


def keyword_defaults(signature: Signature) -> dict[str, Any]:
    """Each keyword-only parameter, with its default or `REQUIRED`.

    A dim or a type that a `Sum`'s starting array can give defaults to None.
    """
    sums = [p for p in signature.results if p.role is Role.SUM]
    defaults: dict[str, Any] = {}
    for param in signature.params:
        if param in sums:
            defaults[param.name] = None
        elif param in signature.statics:
            defaults[param.name] = getattr(param, "default", None)
            if defaults[param.name] is None:
                defaults[param.name] = REQUIRED
    for name in signature.free_dims:
        defaults[name] = None if any(name in p.dims for p in sums) else REQUIRED
    for template in signature.template:
        if isinstance(template, ValueParam):
            if any(template.name in p.dims for p in signature.arguments):
                defaults[template.name] = None
            else:
                defaults[template.name] = REQUIRED if template.default is None else template.default
        elif not any(_names_type(p, template) for p in signature.arguments):
            if isinstance(template.default, Generic):
                defaults[template.name] = Expression(str(template.default))
            elif template.default or any(_names_type(p, template) for p in sums):
                defaults[template.name] = template.default
            else:
                defaults[template.name] = REQUIRED
    return defaults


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


def _array_line(array: ArrayParam) -> str:
    dims = [*(() if array.role is Role.SUM else ("...",)), *map(str, array.dims)]
    return f"{python_name(array.name)}: {array.element}[{', '.join(dims)}]"


def _keyword_line(signature: Signature, name: str) -> str:
    for array in signature.results:
        if array.name == name:
            return f"{_array_line(array)}, the array to add into; zeros if left out"
    for static in signature.statics:
        if static.name == name:
            return f"{python_name(name)}: {static.element}, static"
    for template in signature.template:
        if template.name == name:
            kind = template.element if isinstance(template, ValueParam) else "dtype"
            return f"{python_name(name)}: {kind}, a compile-time constant"
    return f"{python_name(name)}: int, the length of that dim"


def docstring(signature: Signature) -> str:
    arguments = [_array_line(p) for p in signature.arguments]
    arguments += [_keyword_line(signature, name) for name in keyword_defaults(signature)]
    sections = [signature.doc] if signature.doc else []
    for title, lines in (("Args", arguments), ("Returns", map(_array_line, signature.results))):
        if body := "".join(f"\n  {line}" for line in lines):
            sections.append(f"{title}:{body}")
    return "\n\n".join(sections)
