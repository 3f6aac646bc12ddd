"""A Warp kernel's or function's parameters, and how a call's arguments and results fit them."""

import contextlib
import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeAlias

import jax
import numpy as np
import warp as wp

from ferrule._signature.model import Role
from ferrule.warp import _internals

Shape: TypeAlias = tuple[Any, ...]
# One shape for all outputs, or one for each by name.
OutputDims: TypeAlias = Shape | tuple[tuple[str, Shape], ...]

_PYTHON_SCALARS = {float: wp.float32, int: wp.int32, bool: wp.bool}


@dataclass(frozen=True)
class Scalar:
    name: str
    type: Any
    dtype: np.dtype[Any]

    def constant(self, owner: str, value: Any) -> bool | int | float:
        if isinstance(value, jax.core.Tracer):
            raise ValueError(
                f"{owner}: argument '{self.name}' must be a static value, but is traced; name it "
                "in static_argnames, or pass it as an array of one element"
            )
        kind = {"b": bool, "i": int, "u": int}.get(self.dtype.kind, float)
        given = getattr(value, "value", value)
        with contextlib.suppress(TypeError, ValueError, OverflowError):
            if kind is float or self.dtype.type(kind(given)) == np.asarray(given):
                return kind(given)  # type: ignore[no-any-return]
        raise TypeError(
            f"{owner}: argument '{self.name}' must be a value that {self.dtype} can hold, got "
            f"{value!r}; convert it, or change the parameter's type"
        )


@dataclass(frozen=True, eq=False)
class Array:
    name: str
    role: Role
    element: Any  # As Warp has it: a scalar, vector or matrix type.
    ndim: int  # As Warp counts, without the element's axes.
    dtype: np.dtype[Any]
    inner: tuple[int, ...]  # The element's axes, which come last in JAX.

    def check(self, owner: str, value: Any) -> None:
        dtype, shape = getattr(value, "dtype", None), getattr(value, "shape", None)
        if dtype is None or shape is None:
            got = f"a {type(value).__name__}"
        elif dtype != self.dtype or len(shape) < self.ndim or shape[self.ndim :] != self.inner:
            got = f"{dtype}[{','.join(map(str, shape))}]"
        else:
            return
        axes = ",".join(["_"] * self.ndim + [str(size) for size in self.inner])
        raise TypeError(
            f"{owner}: argument '{self.name}' must be an array {self.dtype}[{axes}], got {got}; "
            "convert it, or use jax.vmap for extra axes"
        )

    def outer_shape(self, owner: str, dims: Shape) -> Shape:
        """`dims` without the element's axes, which they may or may not have."""
        if len(dims) >= self.ndim and dims[self.ndim :] in ((), self.inner):
            return dims[: self.ndim]
        raise ValueError(
            f"{owner}: invalid output dimensions for argument '{self.name}': it has {self.ndim} "
            f"axes, got {dims}; set output_dims"
        )


@lru_cache(maxsize=4096)
def warp_shape(array: Array, shape: tuple[int, ...]) -> tuple[int, ...]:
    """The shape that Warp sees of a buffer. A batch axis, if any, merges with the first."""
    outer = shape[: len(shape) - len(array.inner)]
    extra = len(outer) - array.ndim + 1
    return (math.prod(outer[:extra]), *outer[extra:])


class Interface:
    def __init__(self, name: str, params: Sequence[Scalar | Array]) -> None:
        self.name = name
        self.params = params
        self.arrays = [p for p in params if isinstance(p, Array)]
        self.inputs = [p for p in params if isinstance(p, Scalar) or p.role.is_argument]
        self.outputs = [p for p in self.arrays if p.role is Role.OUT]  # They are results only.

    def split(self, args: Sequence[Any]) -> tuple[list[Any], tuple[Any, ...]]:
        """Checks a call's arguments, and returns its arrays and its constants."""
        if len(args) != len(self.inputs):
            names = ", ".join(p.name for p in self.inputs)
            raise ValueError(
                f"{self.name}: expected {len(self.inputs)} inputs ({names}), but got {len(args)}"
            )
        arrays, constants = [], []
        for param, value in zip(self.inputs, args, strict=True):
            if isinstance(param, Scalar):
                constants.append(param.constant(self.name, value))
            else:
                param.check(self.name, value)
                arrays.append(value)
        return arrays, tuple(constants)

    def join(self, arrays: Iterable[Any], constants: Iterable[Any]) -> list[Any]:
        """A value for each parameter, in order."""
        arrays, constants = iter(arrays), iter(constants)
        return [next(constants if isinstance(p, Scalar) else arrays) for p in self.params]

    def first_shape(self, arrays: Sequence[Any], option: str) -> Shape:
        if not arrays:
            raise ValueError(f"{self.name}: there is no input array to give {option}; set it")
        return tuple(arrays[0].shape[: self.arrays[0].ndim])

    def output_shapes(self, dims: OutputDims) -> list[Shape]:
        if not dims or not isinstance(dims[0], tuple):
            return [output.outer_shape(self.name, dims) for output in self.outputs]
        named = dict(dims)
        for output in self.outputs:
            if output.name not in named:
                raise ValueError(
                    f"{self.name}: missing output dimensions for argument '{output.name}'; "
                    f"output_dims has {', '.join(named)}"
                )
        return [output.outer_shape(self.name, named[output.name]) for output in self.outputs]


def as_shape(dims: Any) -> Shape:
    sizes = dims if isinstance(dims, Iterable) else [dims]
    return tuple(n if jax.export.is_symbolic_dim(n) else operator.index(n) for n in sizes)


def as_output_dims(dims: Any) -> OutputDims | None:
    if isinstance(dims, Mapping):
        return tuple((name, as_shape(dims[name])) for name in sorted(dims))
    return None if dims is None else as_shape(dims)


def as_names(names: Iterable[str] | None) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names or ())


def read_interface(
    name: str, annotations: Mapping[str, Any], num_outputs: int, in_out: Sequence[str]
) -> Interface:
    """The last `num_outputs - len(in_out)` parameters are results only."""
    if len(set(in_out)) != len(in_out):
        raise ValueError(f"{name}: in_out_argnames must not contain duplicate names: {in_out}")
    if unknown := [label for label in in_out if label not in annotations]:
        raise ValueError(
            f"{name}: in_out_argnames {unknown} did not match any function argument names, "
            f"which are {', '.join(annotations)}"
        )
    fewest = max(len(in_out), 1)
    if not fewest <= num_outputs <= len(annotations):
        raise ValueError(
            f"{name}: num_outputs counts the in-out and output arguments, so it must be from "
            f"{fewest} to {len(annotations)}, got {num_outputs}"
        )
    first_output = len(annotations) - num_outputs + len(in_out)
    params = []
    for position, (label, annotation) in enumerate(annotations.items()):
        role = Role.INOUT if label in in_out else Role.IN
        if position >= first_output:
            if role is Role.INOUT:
                raise ValueError(
                    f"{name}: '{label}' comes too late: in_out arguments should be placed before "
                    "output-only arguments"
                )
            role = Role.OUT
        params.append(_read_param(name, label, annotation, role))
    return Interface(name, params)


def _read_param(owner: str, name: str, annotation: Any, role: Role) -> Scalar | Array:
    if _internals.is_plain_array(annotation):
        scalar, inner = _internals.element_layout(annotation.dtype)
        if (dtype := _jax_dtype(scalar)) is not None:
            return Array(name, role, annotation.dtype, annotation.ndim, dtype, inner)
    elif role is Role.IN and (dtype := _jax_dtype(annotation)) is not None:
        return Scalar(name, annotation, dtype)
    raise TypeError(
        f"{owner}: argument '{name}' must be {'a scalar or ' if role is Role.IN else ''}a wp.array "
        f"of scalars, vectors or matrices, got {annotation}; for a generic kernel, pass an overload"
    )


def _jax_dtype(scalar: Any) -> np.dtype[Any] | None:
    try:
        return np.dtype(wp.dtype_to_jax(_PYTHON_SCALARS.get(scalar, scalar)))  # type: ignore[no-any-return]
    except TypeError:
        return None
