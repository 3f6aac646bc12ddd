"""Says what a gang's arguments are, chooses the arrays to stage, and translates the kernel."""

import contextlib
import math

from ferrule._lanes.cost import Obstacle, Work
from ferrule._lanes.state import SHORT, Array, Kind, Known, Names, Shape, Spread, Variable
from ferrule._lanes.tree import Function, Unsupported
from ferrule._lanes.twin import Family, Twin
from ferrule._programs.tuning import Tuning
from ferrule._runtime import Stride
from ferrule._signature.dims import Dim, evaluate, names_in
from ferrule._signature.model import (
    ArrayParam,
    IndexParam,
    Param,
    Role,
    Signature,
    StaticParam,
)

_TEAM_BLOCK = 32  # A Team fills the vectors by itself with rows of a multiple of this length.
_FEWEST_ELEMENTS = 3  # The compiler shuffles shorter rows into lanes by itself.


def translate(
    function: Function, signature: Signature, tuning: Tuning, large: bool
) -> tuple[Twin, set[str]]:
    """The twin, and the names of the arrays that it wants staged."""
    if len(function.parameters) != len(signature.params):
        raise Unsupported("lanes cannot read its parameters", function.token)
    for local, param in zip(function.parameters, signature.params, strict=True):
        written = isinstance(param, ArrayParam) and param.role is not Role.IN
        local.const = (local.const or local.reference) and not written
        local.reference |= written
        local.type = "auto" if isinstance(param, ArrayParam | IndexParam) else local.type
    if not signature.has_team:
        return _side_by_side(function, signature, tuning, large)
    shapes = [fixed(array.dims, tuning) for array in signature.arrays if array.dims]
    is_short = all(shape and max(shape) <= 2 * _TEAM_BLOCK for shape in shapes)
    is_ragged = any(shape and shape[-1] % _TEAM_BLOCK for shape in shapes)
    if large and is_short and is_ragged and not signature.grid:
        with contextlib.suppress(Unsupported):
            twin, staged = _side_by_side(function, signature, tuning, large)
            if twin.cost.verdict(large)[0]:
                return twin, staged
    return _settled(function, signature, tuning, set(), alone=True), set()


def fixed(dims: tuple[Dim, ...], tuning: Tuning) -> list[int] | None:
    sizes = dict(tuning.sizes)
    known = all(name in sizes for dim in dims for name in names_in(dim))
    return [evaluate(dim, sizes) for dim in dims] if known else None


def _side_by_side(
    function: Function, signature: Signature, tuning: Tuning, large: bool
) -> tuple[Twin, set[str]]:
    staged = {array.name for array in signature.arrays if array.role is Role.SCRATCH}
    twin = _settled(function, signature, tuning, staged, alone=False)
    # The points of a grid share what they write, so only its inputs can be copied.
    swept = [
        array
        for array in signature.arrays
        if large and array.name in twin.cost.swept - staged
        if array.role is Role.IN or not signature.grid
    ]
    if swept:
        staged |= {array.name for array in swept}
        twin = _settled(function, signature, tuning, staged, alone=False)
    for array in swept:
        twin.cost.add(Work.STAGING, len(array.dims) - bool(signature.grid), function.token)
        lengths = fixed(array.dims[bool(signature.grid) :], tuning)
        if twin.cost.carries and lengths and math.prod(lengths) >= _FEWEST_ELEMENTS:
            twin.cost.meet(Obstacle.ROWS, function.token)
        if not signature.grid and lengths and math.prod(lengths) <= SHORT:
            staged.remove(array.name)  # The launch loop stages these unasked, on the stack.
    twin.check_independent()
    return twin, staged


def _settled(
    function: Function, signature: Signature, tuning: Tuning, staged: set[str], alone: bool
) -> Twin:
    kinds = [_kind(function, signature, tuning, p, staged, alone) for p in signature.params]
    twin = Twin(Family(teams_of_one=signature.has_team and not alone), function, kinds, alone)
    twin.is_kernel = True
    twin.settle()
    return twin


def _kind(
    function: Function,
    signature: Signature,
    tuning: Tuning,
    param: Param,
    staged: set[str],
    alone: bool,
) -> Kind:
    if isinstance(param, StaticParam):
        return Kind()
    if isinstance(param, IndexParam):
        return Kind(Spread.UNIFORM if alone else Spread.RAMP, Shape.POINT, len(param.dims))
    if not isinstance(param, ArrayParam):
        return Kind(shape=Shape.TEAM)
    if param.role is Role.SCRATCH:
        if not (alone or param.dims):
            raise Unsupported(f"its Scratch `{param.name}` has no dims", function.token)
        shared = alone
    else:
        stride = tuning.strides[signature.arrays.index(param)]
        shared = alone or bool(signature.grid) or stride is Stride.SHARED
    spread = Spread.UNIFORM if shared else Spread.VARYING
    writable = param.role not in (Role.IN, Role.SUM)
    if param.dims or param.role is Role.SUM:
        shape = Shape.SUM if param.role is Role.SUM else Shape.VIEW
        memory = Variable(None, Kind(), param.name, modified=True) if writable else None
        lengths = fixed(param.dims, tuning)
        size = Known.NO if lengths is None else Known.LARGE
        size = Known.SMALL if lengths is not None and math.prod(lengths) <= SHORT else size
        axes = tuple(_names(dim, tuning) for dim in param.dims)
        array = Array(param.name, axes, param.name in staged)
        return Kind(spread, shape, len(param.dims), size, memory, array)
    if writable and signature.grid:
        raise Unsupported(
            f"all points of its Index share the scalar `{param.name}`", function.token
        )
    return Kind(Spread.VARYING if writable else spread)


def _names(dim: Dim, tuning: Tuning) -> Names:
    """A length that is written as a number goes by that number."""
    length = fixed((dim,), tuning)
    if length and length[0] <= SHORT:
        return Names()
    return Names(names_in(dim)) or Names({str(evaluate(dim, {}))})
