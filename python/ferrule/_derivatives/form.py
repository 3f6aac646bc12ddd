"""The forms in which a derivative is built, and the signature of each.

Every buffer that carries a derivative has one precision. In a derivative along `k` directions, a
value is a jet: a last axis of `2^k` numbers, of which number `i` is the derivative along the
directions whose bits `i` has.
"""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from ferrule._native.request import COTANGENT, GRADIENT
from ferrule._programs.instance import Instance
from ferrule._signature import dtypes
from ferrule._signature.model import ArrayParam, Generic, Param, Role, Signature, TeamParam

TAPE = ArrayParam(".tape", Role.SCRATCH, "uint64", (".words",))


@dataclass(frozen=True)
class Form:
    directions: int
    reverse: bool = False
    summed: tuple[str, ...] = ()  # The arguments whose gradient is a `Sum`, which suits any call.
    owned: tuple[str, ...] = ()  # Those that one invocation alone reads: theirs is an `Out`.
    constant: tuple[str, ...] = ()  # The float arrays that carry no derivative.
    wide: bool = False  # The buffers hold doubles.
    fixed_tape: bool = False  # The tape is a `Scratch`, as there is no heap.
    team: bool = True  # On CUDA a Team is a block, and not one thread.
    short: bool = False  # A gradient reads and writes 16-bit floats as they are, where it can.
    later: int = 0  # As in `Terms`.

    @property
    def gradients(self) -> tuple[str, ...]:
        return self.summed + self.owned

    def active(self, primal: Instance) -> frozenset[str]:
        return frozenset(p.name for p in primal.signature.inexact) - set(self.constant)

    def describe(self) -> dict[str, Any]:
        return {k: v for k, v in asdict(self).items() if k not in ("short", "later") or v}


def from_description(primal: Instance, fields: Mapping[str, Any]) -> Form:
    given: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in fields.items()}
    is_first_version = given.pop("thorough", None) is not None
    return _in_first_version(primal, Form(**given)) if is_first_version else Form(**given)


def _in_first_version(primal: Instance, form: Form) -> Form:
    """In version 1 of bundles and programs, only arrays of a real `T` carry derivatives."""
    declared = {p.name: p.element for p in primal.definition.signature.arrays}
    constant = tuple(
        p.name
        for p in primal.signature.inexact
        if not isinstance(element := declared[p.name], Generic) or element.complex
    )
    return replace(
        form,
        summed=tuple(name for name in form.summed if name not in constant),
        constant=constant,
        wide="float64" in primal.arguments.values(),
        team=False,
    )


def general(primal: Instance, platform: str, reverse: bool) -> Form:
    """The form that gives every first derivative of its mode, whatever the shapes."""
    arrays = primal.signature.inexact
    # With x64 off a 64-bit In takes a narrower array, and no result has 64 bits.
    results = [p for p in arrays if p.role.is_result]
    form = Form(
        directions=0 if reverse else 1,
        reverse=reverse,
        summed=tuple(p.name for p in arrays if p.role.is_argument and reverse),
        wide=any(p.is_wide() for p in results) or "float64" in primal.arguments.values(),
        fixed_tape=platform != "cpu" and (reverse or primal.signature.has_team),
    )
    return _in_first_version(primal, form) if primal.definition.bundle_version == 1 else form


def signature_of(primal: Instance, form: Form) -> Signature:
    active = form.active(primal)
    params: list[Param] = []
    for param in primal.signature.params:
        if isinstance(param, ArrayParam) and param.name in active:
            wide = form.wide or (param.role is Role.SCRATCH and param.is_wide())
            working = param.in_precision(wide)
            buffers = _buffers(working, form, bool(primal.signature.grid))
            is_short = form.short and param.element in dtypes.SHORT_FLOATS and not form.wide
            params += (
                replace(each, element=param.element)
                if is_short and each.role in (Role.IN, Role.OUT)
                else each
                for each in buffers
            )
        elif form.team or not isinstance(param, TeamParam):
            params.append(param)
    return replace(primal.signature, params=(*params, *[TAPE] * form.fixed_tape))


def _buffers(array: ArrayParam, form: Form, has_index: bool) -> Iterator[ArrayParam]:
    jets = replace(array, dims=(*array.dims, 2**form.directions)) if form.directions else array
    if not form.reverse:
        yield array if array.role is Role.SUM else jets
        return
    if array.role is Role.SCRATCH:  # The code has its own elements. This gives their shape.
        yield replace(array, element="uint8")
    if array.role.is_argument:
        yield replace(jets, role=Role.IN)
    if array.role.is_result:
        # What the points leave of this cotangent is that of the elements which none wrote.
        left = has_index and array.role is Role.INOUT and array.name in form.gradients
        yield replace(array, name=array.name + COTANGENT, role=Role.INOUT if left else Role.IN)
    if array.name in form.gradients:
        role = Role.OUT if array.name in form.owned else Role.SUM
        yield replace(array, name=array.name + GRADIENT, role=role)
