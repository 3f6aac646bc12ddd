"""Chooses from a kernel's declaration how to differentiate it."""

import itertools
import math
from collections.abc import Mapping

from ferrule._derivatives import floats
from ferrule._derivatives.form import Form
from ferrule._derivatives.glue import Method
from ferrule._native.glue import cxx_type
from ferrule._programs.instance import Instance, dtype_of
from ferrule._signature.dims import evaluate, names_in
from ferrule._signature.model import ArrayParam, Role, Signature

# The cost of duals grows with the inputs, so past this many the tape takes over.
_MAX_TANGENTS = 12
_MAX_CELLS = 64
_MAX_REDUCTIONS = 6
_MAX_LOADS = 48

FORWARD = Method("jets", "forward.h", "forward<Kernel, Value>")


def tape(primal: Instance) -> Method:
    sparse = _listed(bool(primal.signature.grid))
    return Method(
        "tape", "taped.h", f"by_tape<Kernel, Value, {sparse}, FerruleTeam>", takes_tape=True
    )


def duals(primal: Instance, form: Form, fixed: Mapping[str, int]) -> Method | None:
    """For a kernel whose arrays are small, given the dims that are `fixed`."""
    active = floats.active(primal)
    arrays = [p for p in primal.signature.arrays if p.name in active and p.role is not Role.SUM]
    varies = any(name not in fixed for p in arrays for dim in p.dims for name in names_in(dim))
    if varies or primal.signature.grid:
        return None
    sizes = {p.name: math.prod(evaluate(dim, fixed) for dim in p.dims) for p in arrays}
    *starts, count = itertools.accumulate((sizes[name] for name in form.gradients), initial=0)
    if not 0 < count <= _MAX_TANGENTS or sum(sizes.values()) > _MAX_CELLS:
        return None
    slots = dict(zip(form.gradients, starts, strict=True))
    return Method("duals", "duals.h", f"by_duals<Kernel, Value, {count}>", sizes=sizes, slots=slots)


def replays(primal: Instance, form: Form) -> list[Method]:
    """The layouts of a replay that the declaration allows, the likeliest first."""
    signature, active = primal.signature, floats.active(primal)
    if form.directions or any(
        _needs_tape(p, p.name in active, signature) for p in signature.arrays
    ):
        return []
    wanted = [p for p in signature.arguments if p.name in form.gradients]
    scalars, arrays = [p.name for p in wanted if not p.dims], [p.name for p in wanted if p.dims]
    if len(scalars) > _MAX_TANGENTS or len(arrays) > _MAX_TANGENTS:
        return []
    # An index that comes from data may be wrong, and the gradient writes where the kernel reads.
    check = any("int" in dtype_of(p) for p in signature.arguments)
    many = min(_MAX_LOADS // max(len(arrays), 1), 28)
    few = min(many, 6)
    if not arrays:
        layouts = [(1, False)]
    elif signature.has_team or signature.grid:
        layouts = [(few, False), (few, True), (many, False)]
    else:
        layouts = [(few, True), (many, False)]

    def method(ways: int, recycle: bool) -> Method:
        numbers = (
            len(scalars),
            _MAX_REDUCTIONS * signature.has_team,
            len(arrays),
            ways,
            recycle,
            check,
        )
        slots = f"Slots<{cxx_type(floats.working_type(primal))}, {_listed(*numbers)}>"
        return Method(
            "replay",
            "replayed.h",
            f"by_replay<Kernel, {slots}, {_listed(bool(signature.grid))}>",
            loops=f"Replay<detail::ad::{slots}>",
            takes_tape=True,
            slots={name: i for names in (scalars, arrays) for i, name in enumerate(names)},
        )

    return [method(*layout) for layout in dict.fromkeys(layouts)]


def _needs_tape(array: ArrayParam, active: bool, signature: Signature) -> bool:
    """A replay keeps no array of derivatives, and would repeat an update in place."""
    if array.role is Role.INOUT:
        return not active or bool(array.dims or signature.grid)
    return array.role is Role.SCRATCH and active and bool(array.dims)


def _listed(*values: int) -> str:
    return ", ".join(str(value).lower() for value in values)
