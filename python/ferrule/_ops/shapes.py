"""Matches the shapes of a call's arrays with the dims of its op."""

import math
from collections.abc import Mapping
from typing import Any

from ferrule._signature.dims import INT64_MAX, Dim, evaluate, names_in, spell_dims
from ferrule._signature.model import ArrayParam, IndexParam, Role, Signature, python_name

# XLA counts the bytes of an array in 64 bits, and ends the process if they overflow.
_MAX_ELEMENTS = INT64_MAX // 64


def match(
    signature: Signature, arrays: Mapping[str, Any], keywords: Mapping[str, Any]
) -> tuple[dict[str, Any], tuple[Any, ...]]:
    """The length of each dim name of an instance, in order, and the batch's shape."""
    passed = [p for p in signature.arrays if p.name in arrays]
    try:
        sizes = _bind_names(signature, passed, arrays, keywords)
        batch = _broadcast(passed, arrays)
        for param in signature.params:
            if isinstance(param, ArrayParam | IndexParam):
                _check_dims(param, arrays.get(param.name), sizes, batch)
    except ValueError as error:
        listed = ", ".join(f"{python_name(p.name)}: {_describe(arrays[p.name])}" for p in passed)
        raise ValueError(
            f"{signature.name}: {error}" + (f" ({listed})" if listed else "")
        ) from None
    return sizes, batch


def _describe(array: Any) -> str:
    return f"{array.dtype}[{','.join(map(str, array.shape))}]"


def _bind_names(
    signature: Signature,
    passed: list[ArrayParam],
    arrays: Mapping[str, Any],
    keywords: Mapping[str, Any],
) -> dict[str, Any]:
    found = {name: (length, "the call") for name, length in keywords.items()}
    for param in passed:
        name, shape, rank = python_name(param.name), arrays[param.name].shape, len(param.dims)
        dims = spell_dims(param.dims)
        if len(shape) < rank:
            raise ValueError(
                f'{name} needs at least {rank} axes for its dims "{dims}", but has {len(shape)}'
            )
        if param.role is Role.SUM and len(shape) > rank:
            raise ValueError(
                f'{name} must have just the {rank} axes of its dims "{dims}", but has '
                f"{len(shape)}: all batch members add into one array; for one each, use jax.vmap"
            )
        for dim, length in zip(param.dims, shape[len(shape) - rank :], strict=True):
            if isinstance(dim, str):
                known, origin = found.setdefault(dim, (length, name))
                if known != length:
                    raise ValueError(f"{name} has {dim}={length}, but {origin} has {dim}={known}")
    return {name: found[name][0] for name in signature.dim_names}


def _broadcast(passed: list[ArrayParam], arrays: Mapping[str, Any]) -> tuple[Any, ...]:
    """The axes from the last on, each with its length and the argument that gave it."""
    axes: list[tuple[Any, str]] = []
    for param in passed:
        name, shape = python_name(param.name), arrays[param.name].shape
        for axis, length in enumerate(reversed(shape[: len(shape) - len(param.dims)])):
            if axis == len(axes):
                axes.append((1, name))
            known, origin = axes[axis]
            if known == 1:
                axes[axis] = length, name
            elif length != 1 and length != known:
                raise ValueError(
                    f"the batch axes do not broadcast: {name} has length {length} where {origin} "
                    f"has {known}; they must be equal, or 1"
                )
    return tuple(length for length, _ in reversed(axes))


def _length(owner: str, dim: Dim, sizes: Mapping[str, Any]) -> Any:
    try:
        length = evaluate(dim, sizes)
        if isinstance(length, int) and length < 0:
            raise ValueError(f"is negative ({length})")
    except ValueError as error:
        raise ValueError(f"the dim {dim} of {owner} {error}{_given(dim, sizes)}") from None
    return length


def _given(dim: Dim, sizes: Mapping[str, Any]) -> str:
    values = ", ".join(f"{name}={sizes[name]}" for name in dict.fromkeys(names_in(dim)))
    return f" for {values}" if values else ""


def _check_dims(
    param: ArrayParam | IndexParam, array: Any, sizes: Mapping[str, Any], batch: tuple[Any, ...]
) -> None:
    name = python_name(param.name)
    lengths = [_length(name, dim, sizes) for dim in param.dims]
    for axis, (dim, length) in enumerate(zip(param.dims, lengths, strict=True), -len(lengths)):
        if array is not None and array.shape[axis] != length:
            wanted = str(length) if isinstance(dim, int) else f"{dim}={length}{_given(dim, sizes)}"
            raise ValueError(f"axis {axis} of {name} must be {wanted}, but is {array.shape[axis]}")
    if isinstance(param, IndexParam) or param.role in (Role.OUT, Role.INOUT):
        lengths = [*batch, *lengths]
    if math.prod(n for n in lengths if isinstance(n, int) and n) > _MAX_ELEMENTS:
        raise ValueError(f"{name} would have the shape {tuple(lengths)}, whose size overflows")
