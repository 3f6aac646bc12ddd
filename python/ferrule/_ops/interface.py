"""An op as Python sees it: its parameters, its results and its help."""

import inspect
from collections.abc import Callable, Iterator
from typing import Any

from ferrule._signature import dtypes, model
from ferrule._signature.model import ArrayParam, Form, Role, Signature, StaticParam

REQUIRED = inspect.Parameter.empty


def _keywords(signature: Signature) -> Iterator[tuple[str, Any, str]]:
    """Each keyword-only parameter, with its default or `REQUIRED`, and its line of help.

    A dim or a type that a `Sum`'s starting array can give defaults to None.
    """
    sums = [p for p in signature.results if p.role is Role.SUM and p.form is not Form.LIST]
    for p in signature.params:
        if isinstance(p, StaticParam) and p.name != model.MADE:
            yield p.name, REQUIRED if p.default is None else p.default, f"{_kind(p)}, static"
        elif isinstance(p, ArrayParam) and p in sums:
            yield p.name, None, f"{_array_type(p)}, the array to start from, if any"
    for name in signature.free_dims:
        is_given = any(name in p.dims for p in (*sums, *signature.arguments))
        yield name, None if is_given else REQUIRED, "int, the length of that dim"
    for t in signature.written_template:
        default: Any = REQUIRED if t.default is None else t.default
        if isinstance(t, model.ValueParam):
            is_given = any(t.name in p.dims for p in signature.arguments)
            yield t.name, None if is_given else default, f"{_kind(t)}, a compile-time constant"
        elif not any(p.names(t.name) for p in signature.arguments):
            if isinstance(default, model.Generic):
                default = model.Expression(str(default))
            elif any(p.names(t.name) for p in sums):
                default = t.default
            yield t.name, default, "dtype, a compile-time constant"


def keyword_defaults(signature: Signature) -> dict[str, Any]:
    return {name: default for name, default, _ in _keywords(signature)}


def python_signature(signature: Signature, decode: Callable[[Any], Any]) -> inspect.Signature:
    parameter = inspect.Parameter
    arguments: list[inspect.Parameter] = []
    default: Any = None
    for name, is_optional in reversed({p.root: p.optional for p in signature.arguments}.items()):
        default = default if is_optional else REQUIRED  # Python has defaults only at the end.
        arguments.insert(
            0, parameter(model.python_name(name), parameter.POSITIONAL_OR_KEYWORD, default=default)
        )
    keywords = [
        parameter(model.python_name(name), parameter.KEYWORD_ONLY, default=decode(default))
        for name, default in keyword_defaults(signature).items()
    ]
    return inspect.Signature(arguments + keywords)


def _kind(value: StaticParam | model.ValueParam) -> str:
    names = " | ".join(repr(name) for name, _ in value.choices)
    return names or dtypes.shown(value.holds) or str(value.element)


def _array_type(array: ArrayParam) -> str:
    if array.form is Form.KEY:
        return "a jax.random.key"
    dims = [*(() if array.role is Role.SUM else ("...",)), *map(str, array.dims)]
    text = f"{array.element}[{', '.join(dims)}]{', or None' * array.optional}"
    return f"(items: {text}, count)" if array.form is Form.LIST else text


def docstring(signature: Signature) -> str:
    arguments = [(p.name, _array_type(p)) for p in signature.arguments]
    arguments += [(name, text) for name, _, text in _keywords(signature)]
    results = [(p.name, _array_type(p)) for p in signature.results]
    sections = [signature.doc] if signature.doc else []
    for title, lines in (("Args", arguments), ("Returns", results)):
        if body := "".join(f"\n  {model.python_name(name)}: {text}" for name, text in lines):
            sections.append(f"{title}:{body}")
    return "\n\n".join(sections)
