"""Writes the kernel that hands a form's buffers to a method of `ferrule/autodiff/`."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field

from ferrule._derivatives import floats
from ferrule._derivatives.form import COTANGENT, GRADIENT, TAPE, Form
from ferrule._lanes import build as lanes
from ferrule._lanes.plan import Plan
from ferrule._native import glue
from ferrule._programs.instance import Instance, dtype_of
from ferrule._signature.model import ArrayParam, Param, Role, Signature, StaticParam, TeamParam

FUNCTION = "::ferrule::detail::ad::derivative"
GANG = "::ferrule::detail::ad::ganged::Gradients"

# Names that the user's source spells out, and whose meaning has to change under it.
_RENAMED = {
    "Team": "FerruleTeam",
    "is_floating_point": "ferrule_is_floating_point",
    "is_floating_point_v": "ferrule_is_floating_point_v",
}


@dataclass(frozen=True)
class Method:
    name: str
    header: str
    function: str  # In terms of `Kernel`, `Value` and `FerruleTeam`.
    loops: str = "PlainLoops"
    takes_tape: bool = False
    sizes: Mapping[str, int] = field(default_factory=dict)  # Of the arrays that it needs fixed.
    slots: Mapping[str, int] = field(default_factory=dict)  # The first, for each gradient.
    code: str = ""  # Defines `function`, if no header does.


def prologue(method: Method, form: Form, macros: tuple[str, ...]) -> str:
    defined = (*macros, *["FERRULE_FIXED_TAPE"] * form.fixed_tape)
    return (
        "".join(f"#define {macro}\n" for macro in defined) + "#include <ferrule/ferrule.h>\n"
        f"#include <ferrule/autodiff/{method.header}>\n"
        "#include <ferrule/autodiff/traits.h>\n"
        "namespace ferrule {\n"
        f"using FerruleTeam = detail::ad::SerialTeam<detail::ad::{method.loops}>;\n"
        "}\n" + "\n".join(f"#define {name} {other}" for name, other in _RENAMED.items())
    )


def kernel(primal: Instance, form: Form, signature: Signature, method: Method) -> str:
    """Defines `FUNCTION`, whose parameters are those of `signature`, and a row's length if any."""
    parameters, ports = _ports(primal, form, signature, method)
    return (
        method.code
        + "".join(f"#undef {name}\n" for name in _RENAMED)
        + "namespace ferrule::detail::ad {\n"
        f"using Value = Jet<{glue.cxx_type(floats.working_type(primal))}, {form.directions}>;\n"
        "struct Kernel {\n"
        "  template <template <class> class Lift, class... A>\n"
        f"  FERRULE_FORCE_INLINE static void run(A&&... a) {{ {_lifted(primal)}(a...); }}\n"
        "};\n"
        f"FERRULE_KERNEL void derivative({parameters}, auto... row) {{\n"
        f"  {method.function}(\n      {ports}, row...);\n"
        "}\n"
        "}\n"
    )


def gang(primal: Instance, form: Form, signature: Signature, method: Method, plan: Plan) -> str:
    """Defines `GANG`, which runs the duals of `method` by lanes. It follows `Op`."""
    parameters, ports = _ports(primal, form, signature, method)
    numbers = f"Value, {sum(method.sizes[name] for name in form.gradients)}"
    return (
        "namespace ferrule::detail::ad::ganged {\n"
        "using glue::Op;\n"
        f"template <class S> using Lift = Duals<{numbers}>::Lift<S>;\n"
        f"{lanes.gang(plan, _lifted(primal))}"
        "struct Gradients : Op {\n"
        f"  FERRULE_FORCE_INLINE static void twin(const lanes::Mask& on, {parameters}) {{\n"
        f"    ganged::by_duals<Gang, {numbers}>(on,\n      {ports});\n"
        "  }\n"
        "};\n"
        "}\n"
    )


def _lifted(primal: Instance) -> str:
    declared = primal.definition.signature
    return glue.function_name(declared, primal.arguments, lifted=floats.float_types(primal))


def _ports(primal: Instance, form: Form, signature: Signature, method: Method) -> tuple[str, str]:
    """The parameters of a function for `signature`, and the arguments of `method` in it."""
    buffers = {param.name: f"p{i}" for i, param in enumerate(signature.params)}
    ports = [_port(primal, form, method, param, buffers) for param in primal.signature.params]
    if method.takes_tape:
        ports.insert(0, buffers.get(TAPE.name, "None()"))
    return ", ".join(f"auto&& {name}" for name in buffers.values()), ",\n      ".join(ports)


def _port(
    primal: Instance, form: Form, method: Method, param: Param, buffers: Mapping[str, str]
) -> str:
    name = param.name
    if isinstance(param, TeamParam):
        return "TeamPort()"
    if name not in floats.active(primal):
        return f"pass({buffers[name]})"
    assert isinstance(param, ArrayParam | StaticParam)
    declared = glue.cxx_type(dtype_of(param))
    if isinstance(param, StaticParam):
        return f"Constant<{declared}>{{{buffers[name]}}}"
    values, cotangent, total = (buffers.get(name + end) for end in ("", COTANGENT, GRADIENT))
    shaped = values or cotangent
    if param.role is Role.SUM and not form.reverse:
        values, total = None, values
    if param.role is Role.SCRATCH and form.reverse:
        values = None
    slot = method.slots.get(name, 0) if name in form.gradients else -1
    spec = (
        f"Spec<Role::{param.role.name.lower()}, {declared}, {len(param.dims)}, "
        f"{method.sizes.get(name, -1)}, {slot}>"
    )
    given = ", ".join(buffer or "None()" for buffer in (shaped, values, cotangent, total))
    # The brackets leave the choice of `port` to the namespace, and not to the arguments.
    return f"(port<{spec}, Value>)({json.dumps(name, ensure_ascii=False)}, {given})"
