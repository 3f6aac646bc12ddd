"""Checks the values that a caller gives for keywords."""

import enum
import numbers
import operator
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ferrule._build.options import check_encodable
from ferrule._signature import dtypes
from ferrule._signature.dims import INT64_MAX
from ferrule._signature.model import Value, python_name

_LIMITS: dict[str, tuple[float, float]] = {
    name: (np.iinfo(name).min, np.iinfo(name).max) for name in dtypes.CXX_TYPES if "int" in name
} | {name: (-float(jnp.finfo(name).max), float(jnp.finfo(name).max)) for name in dtypes.FLOATS}


def _scalar(op: str, name: str, value: Any) -> Any:
    if isinstance(value, jax.core.Tracer):
        raise TypeError(
            f"{op}: {python_name(name)} is a static value, but got a traced {value.aval}; pass a "
            "Python value (under jax.jit, name it in static_argnames), or declare it as In<...>"
        )
    if isinstance(value, np.generic | np.ndarray | jax.Array) and value.shape == ():
        return value.item()
    return value


def _refuse(op: str, name: str, expected: str, value: Any) -> TypeError:
    got = f"{type(value).__name__} {repr(value)[:60]}"
    return TypeError(f"{op}: {python_name(name)} must be {expected}, got {got}")


def check_range(op: str, name: str, dtype: str, value: float) -> None:
    low, high = _LIMITS[dtype]
    if not low <= value <= high and value == value and abs(value) != float("inf"):
        shown = value if abs(value) < 1e30 or isinstance(value, float) else "a huge integer"
        raise ValueError(
            f"{op}: {python_name(name)} must fit {dtype} ({low} to {high}), got {shown}"
        )


def static_value(op: str, name: str, element: str, value: Any) -> Value:
    """`value` as the Python type that matches `element`. No fraction or high bit is dropped."""
    value = _scalar(op, name, value)
    if element == dtypes.STRING:
        if not isinstance(value, str):
            raise _refuse(op, name, "a str", value)
        check_encodable(f"{op}: {python_name(name)}", value)
        return str.__str__(value)
    if element == "bool":
        if not isinstance(value, bool):
            raise _refuse(op, name, "True or False", value)
        return value
    if element not in _LIMITS:
        raise TypeError(f"{op}: the static {name} cannot be {element}; declare it as In<...>")
    is_float = element in dtypes.FLOATS
    if not isinstance(value, (float, int, numbers.Real) if is_float else (int, numbers.Integral)):
        raise _refuse(op, name, "a real number" if is_float else "an integer", value)
    number: Any = value
    # The largest float32, as it is usually written, lies a little above the exact value.
    check_range(op, name, element, number * (1 - 2**-26) if type(number) is float else number)
    return float(number) if is_float else operator.index(number)


def choice_value(op: str, name: str, choices: Sequence[tuple[str, int]], value: Any) -> str:
    """The name of an enumerator."""
    names = [each for each, _ in choices]
    expected = f"one of {', '.join(map(repr, names))}"
    if not isinstance(value := value.name if isinstance(value, enum.Enum) else value, str):
        raise _refuse(op, name, expected, value)
    if value not in names:
        raise ValueError(f"{op}: {python_name(name)} must be {expected}, got {value!r:.60}")
    return str(value)


def size_value(op: str, name: str, value: Any) -> Any:
    """The length of a dim: an integer, or a symbolic one under `jax.export`."""
    if jax.export.is_symbolic_dim(value):
        return value
    value = _scalar(op, name, value)
    if isinstance(value, bool) or not isinstance(value, int):
        raise _refuse(op, name, "an integer, as it is the length of an axis", value)
    if not 0 <= value <= INT64_MAX:
        cause = f"cannot be negative, got {value}" if value < 0 else "overflows a 64-bit integer"
        raise ValueError(f"{op}: {python_name(name)} is the length of an axis and {cause}")
    return int(value)


def type_value(op: str, name: str, value: Any) -> str:
    try:
        dtype = jnp.dtype(value).name
    except (TypeError, ValueError):
        dtype = None
    if dtype not in dtypes.CXX_TYPES or isinstance(value, np.ndarray | jax.Array):
        raise _refuse(op, name, f"one of the dtypes {', '.join(dtypes.CXX_TYPES)}", value)
    is_python_type = any(value is kind for kind in (int, float, complex))
    return str(jax.dtypes.canonicalize_dtype(dtype)) if is_python_type else str(dtype)


def number_value(op: str, name: str, value: Any) -> Value:
    """A static value whose type is a type parameter, and not yet known."""
    value = _scalar(op, name, value)
    if not isinstance(value, int | float):
        raise _refuse(op, name, "a real number", value)
    return value
