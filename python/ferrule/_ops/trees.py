"""Takes structs apart into an array for each field, and puts results together as named tuples."""

import collections
import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

from ferrule._signature.model import Signature, python_name


def flatten(signature: Signature, given: Mapping[str, Any]) -> dict[str, Any]:
    """Leaves out each optional argument that is None."""
    flat = {}

    def visit(path: str, value: Any) -> None:
        inside = (p.name.partition(f"{path}.") for p in signature.arguments)
        names = {rest.partition(".")[0]: None for before, _, rest in inside if rest and not before}
        if not names:
            flat[path] = value
            return
        fields = _fields(value)
        if fields is None or set(map(python_name, fields)) != set(map(python_name, names)):
            got = type(value).__name__ if fields is None else f"the fields {', '.join(fields)}"
            raise TypeError(
                f"{signature.name}: {path} must be a dict, a named tuple or a dataclass with the "
                f"fields {', '.join(names)}, got {got}"
            )
        for name in names:
            visit(f"{path}.{name}", fields[name if name in fields else python_name(name)])

    optional = {p.root for p in signature.arguments if p.optional}
    for name, value in given.items():
        if value is not None or name not in optional:
            visit(name, value)
    return flat


def _fields(value: Any) -> dict[str, Any] | None:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    value = value._asdict() if hasattr(value, "_asdict") else value
    return {str(key): each for key, each in value.items()} if isinstance(value, Mapping) else None


def results(op: str, flat: Mapping[str, Any]) -> Any:
    """One result is bare."""
    nested = _nested(op, flat)
    return nested if len(nested) > 1 else next(iter(nested), None)


def _nested(op: str, flat: Mapping[str, Any]) -> Any:
    groups: dict[str, dict[str, Any]] = {}
    for path, value in flat.items():
        name, _, rest = path.partition(".")
        groups.setdefault(name, {})[rest] = value
    parts = (group[""] if "" in group else _nested("", group) for group in groups.values())
    return results_type(op, tuple(groups))(*parts)


@functools.cache
def results_type(op: str, fields: tuple[str, ...]) -> Any:
    """One class for each op's results, and each struct, so that a loop can carry them."""
    base: Any = collections.namedtuple("Results", map(python_name, fields), rename=True)  # type: ignore[misc]
    return type(
        f"{op}_results" if op else "Fields",
        (base,),
        {
            "__slots__": (),
            "_asdict": lambda self: dict(zip(map(python_name, fields), self, strict=True)),
            "__reduce__": lambda self: (_make_results, (op, fields, tuple(self))),
        },
    )


def _make_results(op: str, fields: tuple[str, ...], values: tuple[Any, ...]) -> Any:
    return results_type(op, fields)(*values)
