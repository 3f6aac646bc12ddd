"""Writes the few lines of C++ that describe an instance in the words of `ferrule/glue.h`."""

import json
import math
from collections.abc import Iterable, Mapping

from ferrule._compiler import Output
from ferrule._native import adapters
from ferrule._programs.instance import Instance, dtype_of
from ferrule._programs.tuning import Tuning
from ferrule._signature import dtypes, model
from ferrule._signature.dims import Dim, evaluate, names_in


def _literal(value: model.Value) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        sign = "-" if math.copysign(1, value) < 0 else ""
        special = '__builtin_nan("")' if math.isnan(value) else "__builtin_inf()"
        return value.hex() if math.isfinite(value) else sign + special
    return f"{value}ull" if int(value) >= 0 else f"({int(value) + 1}ll - 1)"


def template_argument(param: model.TypeParam | model.ValueParam, value: model.Value) -> str:
    if isinstance(param, model.TypeParam):
        return dtypes.spelled(str(value))
    if param.choices:
        return f"{param.holds}::{value}"
    return f"static_cast<{dtypes.spelled(param.element)}>({_literal(value)})"


def function_name(declared: model.Signature, arguments: Mapping[str, model.Value]) -> str:
    """The op as an expression, such as `::optics::blur<float, 3>`."""
    name = "::" + "::".join((*declared.scope, declared.name))
    template = [template_argument(t, arguments[t.name]) for t in declared.written_template]
    return f"{name}<{', '.join(template)}>" if template else name


def describe_op(
    instance: Instance,
    tuning: Tuning,
    code: Output | None = None,
    in_turn: bool = False,
    reading: bool = False,
) -> str:
    """The struct `Op`, for use in the namespace `ferrule::detail::glue`.

    It calls the op, or else the compiler's `code` for CUDA, which takes every extent after the
    parameters. With `in_turn`, one thread runs the points of a member.
    """
    signature = instance.signature
    passed = [_param(instance, tuning, p) for p in signature.params]
    points = ", ".join(_extents(instance, tuning, signature.grid))
    if code is None:
        function = function_name(instance.definition.signature, instance.arguments)
        base, self_cleared, call = "Launched", "", adapters.call(instance, function)
        for i, param in enumerate(signature.params if reading else ()):
            if isinstance(param, model.StaticParam) and param.name in signature.dim_names:
                # The compiler then knows the two to be equal.
                passed[i] = f"Length<{_extents(instance, tuning, [param.name])[0]}>"
            elif isinstance(param, model.ArrayParam) and param.holds and not param.dims:
                passed[i] = f"{passed[i][:-1]}, Fixed<1>>"  # A field needs its address.
    else:
        base, self_cleared, call = "emitted::Invocation", code.self_cleared, ""
        if code.scatters:
            base = "emitted::whole::Invocation"
            call = "using Stages = List<emitted::check::Invocation, emitted::turns::Invocation>;"
        points = ", ".join(f"Fixed<{length}>" for length in code.grid) or points
        passed = [f"Grid<{points}>" if each.startswith("Grid<") else each for each in passed]
        passed += [f"Length<{n}>" for n in _extents(instance, tuning, instance.extents.dims)]
    params = ",".join(f"\n      {each}" for each in passed)
    names = "".join(f"{json.dumps(p.name, ensure_ascii=False)}, " for p in signature.arrays)
    maxima = "".join("01"[p.maximum] for p in signature.arrays)
    return (
        f"struct Op : {base} {{\n"
        f"  using Params = List<{params}>;\n"
        f"  static constexpr const char* kNames[] = {{{names}nullptr}};\n"
        f'  static constexpr ::std::string_view kSelfCleared = "{self_cleared}";\n'
        f'  static constexpr ::std::string_view kMaxima = "{maxima}";\n'
        f"  using Points = List<{points}>;\n"
        f"  static constexpr bool kInTurn = {_literal(in_turn)};\n"
        f"  static constexpr bool kOwnsMember = {_literal(not (points or signature.has_team))};\n"
        f"{call}}};\n"
    )


def entry(op: str, run: str, name: str = "ferrule_entry") -> str:
    """Exports the function `run` of an `op` from `describe_op`."""
    exported = f"FERRULE_GLUE_ENTRY({name}, Op, {run})"
    return f"namespace ferrule::detail::glue::{name}_op {{\n{op}{exported}\n}}\n"


def launch(op: str, platform: str) -> str:
    """The end of the library of a kernel."""
    return f"#include <ferrule/{platform}/launch.h>\n{entry(op, f'{platform}::Launch<Op>::run')}"


def _param(instance: Instance, tuning: Tuning, param: model.Param) -> str:
    signature = instance.signature
    if isinstance(param, model.ArrayParam):
        slot = signature.arrays.index(param)
        role, stride = param.role.name.lower(), tuning.strides[slot].name.lower()
        fields = [f"Role::{role}", adapters.element_type(param), str(slot), f"Stride::{stride}"]
        if param.whole_batch:
            fields.append(f"Extent<{len(instance.extents)}>")
        return f"Array<{', '.join(fields + _extents(instance, tuning, param.dims))}>"
    if isinstance(param, model.StaticParam):
        return f"Static<{dtypes.spelled(dtype_of(param))}, {signature.statics.index(param)}>"
    if isinstance(param, model.IndexParam):
        return f"Grid<{', '.join(_extents(instance, tuning, param.dims))}>"
    return type(param).__name__


def _extents(instance: Instance, tuning: Tuning, dims: Iterable[Dim]) -> list[str]:
    fixed = dict(tuning.sizes)
    return [
        f"Fixed<{evaluate(dim, fixed)}>"
        if all(name in fixed for name in names_in(dim))
        else f"Extent<{instance.extents.slots([dim])[0]}>"
        for dim in dims
    ]
