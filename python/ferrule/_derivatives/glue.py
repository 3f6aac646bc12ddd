"""Writes the kernel that hands a form's buffers to a method of `ferrule/autodiff/`."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field

from ferrule._derivatives import floats
from ferrule._derivatives.form import COTANGENT, GRADIENT, TAPE, Form
from ferrule._native import glue
from ferrule._programs.instance import Instance, dtype_of
from ferrule._signature.model import ArrayParam, Param, Role, Signature, StaticParam, TeamParam

FUNCTION = "::ferrule::detail::ad::derivative"
PLAIN_LOOPS = "PlainLoops"


@dataclass(frozen=True)
class Method:
    header: str
    function: str  # In terms of `Kernel`, `Value` and `FerruleTeam`.
    loops: str = PLAIN_LOOPS
    takes_tape: bool = False
    sizes: Mapping[str, int] = field(default_factory=dict)  # Of the arrays that it needs fixed.
    slots: Mapping[str, int] = field(default_factory=dict)  # The first, for each gradient.


def prologue(method: Method, form: Form, macros: tuple[str, ...]) -> str:
    """A kernel names the type `Team` itself, so the name has to change under it."""
    defined = (*macros, *["FERRULE_FIXED_TAPE"] * form.fixed_tape)
    return (
        "".join(f"#define {macro}\n" for macro in defined) + "#include <ferrule/ferrule.h>\n"
        f"#include <ferrule/autodiff/{method.header}>\n"
        "namespace ferrule {\n"
        f"using FerruleTeam = detail::ad::SerialTeam<detail::ad::{method.loops}>;\n"
        "}\n"
        "#define Team FerruleTeam"
    )


def kernel(primal: Instance, form: Form, signature: Signature, method: Method) -> str:
    """Defines `FUNCTION`, whose parameters are those of `signature`."""
    buffers = {param.name: f"p{i}" for i, param in enumerate(signature.params)}
    ports = [_port(primal, form, method, param, buffers) for param in primal.signature.params]
    if method.takes_tape:
        ports.insert(0, buffers.get(TAPE.name, "None()"))
    lifted = glue.function_name(
        primal.definition.signature, primal.arguments, lifted=floats.float_types(primal)
    )
    separator = ",\n      "
    return (
        "#undef Team\n"
        "namespace ferrule::detail::ad {\n"
        f"using Value = Jet<{glue.cxx_type(floats.working_type(primal))}, {form.directions}>;\n"
        "struct Kernel {\n"
        "  template <template <class> class Lift, class... A>\n"
        f"  FERRULE_FORCE_INLINE static void run(A&&... a) {{ {lifted}(a...); }}\n"
        "};\n"
        f"FERRULE_KERNEL void derivative({', '.join(f'auto& {b}' for b in buffers.values())}) {{\n"
        f"  {method.function}(\n      {separator.join(ports)});\n"
        "}\n"
        "}\n"
    )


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
    return f"port<{spec}, Value>({json.dumps(name, ensure_ascii=False)}, {given})"
