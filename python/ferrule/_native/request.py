"""Tells the compiler how a kernel's parameters lie in the call that it is to serve."""

import os
import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from ferrule import _compiler
from ferrule._compiler import Type
from ferrule._programs.instance import Instance, dtype_of
from ferrule._programs.tuning import Tuning
from ferrule._signature import dtypes
from ferrule._signature.dims import Binary, Dim, evaluate, names_in
from ferrule._signature.model import ArrayParam, Role

# What a gradient's call names the arrays that it has for one of the kernel's.
COTANGENT, GRADIENT = ".cotangent", ".gradient"

_LANES = {"": "CHOSEN", "1": "CHOSEN", "0": "NEVER", "always": "ALWAYS"}


class Sizes(NamedTuple):
    """Of one call. A request that has them gives notes that are true of that call."""

    members: int
    dims: Mapping[str, int]


def request_for(
    kernel: Instance,
    call: Instance,
    tuning: Tuning,
    platform: str,
    active: Collection[str] = (),
    about: Sizes | None = None,
) -> _compiler.Request:
    """`call` is the kernel itself, or a derivative in which the arrays `active` take part."""
    request, signature = _compiler.Request(), kernel.signature

    def slot(name: str) -> _compiler.Slot:
        for number, array in enumerate(call.signature.arrays):
            if array.name == name:
                stride = _compiler.Stride[tuning.strides[number].name]
                return _compiler.Slot(number, _stored(array, platform), _role(array), stride)
        return _compiler.Slot()

    request.arrays = [
        _compiler.Array(
            array.name,
            _role(array),
            _type(dtype_of(array)),
            1 + ("complex" in dtype_of(array)),
            kernel.extents.slots(array.dims),
            array.name in active,
            array.maximum,
            *(slot(array.name + suffix) for suffix in ("", COTANGENT, GRADIENT)),
        )
        for array in signature.arrays
    ]
    request.extents = [_extent(dim, kernel, call, tuning) for dim in kernel.extents.dims]
    request.grid = kernel.extents.slots(signature.grid)
    request.statics = [_type(dtype_of(static)) for static in signature.statics]
    request.large, request.single = tuning.large, tuning.single
    if about:
        request.members = about.members
        request.lengths = [evaluate(dim, about.dims) for dim in kernel.extents.dims]
    setting = os.environ.get("FERRULE_LANES", "")
    if setting not in _LANES:
        raise ValueError(f"FERRULE_LANES must be 0, 1 or always, got {setting!r}")
    request.lanes = _compiler.Lanes[_LANES[setting]]
    return request


def _role(array: ArrayParam) -> _compiler.Role:
    return _compiler.Role[array.role.name]


def _type(dtype: str) -> Type:
    if dtype == dtypes.STRING:
        return Type.void
    number = "int8" if dtype == "bool" else dtypes.PART_OF.get(dtype, dtype)
    return Type[re.sub("u?int", "i", number).replace("float", "f")]


def _stored(array: ArrayParam, platform: str) -> Type:
    """While a call runs, a `Sum` is kept in a type that adds well."""
    own = _type(dtype_of(array))
    if array.role is Role.SUM and own in (Type.f16, Type.bf16):
        return Type.f32
    is_widened = array.role is Role.SUM and platform != "cpu" and own in (Type.i8, Type.i16)
    return Type.i32 if is_widened else own


def _divides_plainly(dim: Binary) -> bool:
    """Whether it divides what cannot be negative by a positive constant."""

    def is_natural(part: Dim) -> bool:
        if isinstance(part, Binary):
            return part.operator in "+*" and is_natural(part.left) and is_natural(part.right)
        return not isinstance(part, int) or part >= 0

    by_constant = isinstance(dim.right, int) and dim.right > 0
    return dim.operator == "/" and by_constant and is_natural(dim.left)


def _extent(dim: Dim, kernel: Instance, call: Instance, tuning: Tuning) -> _compiler.Extent:
    fixed = dict(tuning.sizes)
    if all(name in fixed for name in names_in(dim)):
        return _compiler.Extent("c", evaluate(dim, fixed), 0)
    if isinstance(dim, Binary) and (dim.operator in "+-*<>" or _divides_plainly(dim)):
        return _compiler.Extent(dim.operator, *kernel.extents.slots([dim.left, dim.right]))
    return _compiler.Extent("n", call.extents.slots([dim])[0], 0)
