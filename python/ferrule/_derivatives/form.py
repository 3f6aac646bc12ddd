"""The forms in which a derivative is built, and the signature of each.

Every buffer of a float type parameter holds the working type. In a derivative along `k`
directions, a value is a jet: a last axis of `2^k` floats, as in `ferrule/autodiff/tangents.h`.
"""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from ferrule._derivatives import floats
from ferrule._programs.instance import Instance
from ferrule._signature.model import ArrayParam, Param, Role, Signature, TeamParam

COTANGENT, GRADIENT = ".cotangent", ".gradient"
TAPE = ArrayParam(".tape", Role.SCRATCH, "uint64", (".words",))


@dataclass(frozen=True)
class Form:
    directions: int
    reverse: bool = False
    summed: tuple[str, ...] = ()  # The arguments whose gradient is a `Sum`, which suits any call.
    owned: tuple[
        str, ...
    ] = ()  # Those that one invocation alone reads: their gradient is an `Out`.
    fixed_tape: bool = False  # The tape is a `Scratch`, as there is no heap.
    thorough: bool = False  # Whether a faster method is worth builds that may come to nothing.

    @property
    def gradients(self) -> tuple[str, ...]:
        return self.summed + self.owned

    def describe(self) -> dict[str, Any]:
        return asdict(self)

    @staticmethod
    def from_description(fields: Mapping[str, Any]) -> "Form":
        form = Form(**fields)
        return replace(form, summed=tuple(form.summed), owned=tuple(form.owned))


def general_forward() -> Form:
    return Form(directions=1)


def general_reverse(primal: Instance, platform: str) -> Form:
    """The form that gives every first gradient, whatever the shapes."""
    active = floats.active(primal)
    names = tuple(p.name for p in primal.signature.arguments if p.name in active)
    return Form(0, reverse=True, summed=names, fixed_tape=platform != "cpu", thorough=True)


def signature_of(primal: Instance, form: Form) -> Signature:
    """A Team is one thread here, so the launch sees none."""
    active = floats.active(primal)
    params: list[Param] = []
    for param in primal.signature.params:
        if isinstance(param, ArrayParam) and param.name in active:
            working = replace(param, element=floats.working_type(primal))
            params += _buffers(working, form, bool(primal.signature.grid))
        elif not isinstance(param, TeamParam):
            params.append(param)
    return replace(primal.signature, params=(*params, *[TAPE] * form.fixed_tape))


def _buffers(array: ArrayParam, form: Form, has_index: bool) -> Iterator[ArrayParam]:
    jets = replace(array, dims=(*array.dims, 2**form.directions)) if form.directions else array
    if not form.reverse:
        yield array if array.role is Role.SUM else jets
        return
    if array.role is Role.SCRATCH:  # The tape holds the elements. This gives their shape.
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
