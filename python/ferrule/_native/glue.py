"""Writes the few lines of C++ that describe an instance in the words of `ferrule/glue.h`."""

import json
import math
from collections.abc import Iterable, Mapping

from ferrule._compiler import Output
from ferrule._programs.instance import Instance, dtype_of
from ferrule._programs.tuning import Tuning
from ferrule._signature import dtypes
from ferrule._signature.dims import Dim, evaluate, names_in
from ferrule._signature.model import (
    ArrayParam,
    Expression,
    IndexParam,
    Param,
    Signature,
    StaticParam,
    TypeParam,
    Value,
    ValueParam,
)


def cxx_type(element: str) -> str:
    return "::std::string_view" if element == dtypes.STRING else _global(dtypes.CXX_TYPES[element])


def element_type(array: ArrayParam) -> str:
    """Of an array of an instance."""
    if array.long_long:
        return "unsigned long long" if array.element == "uint64" else "long long"
    name = cxx_type(dtype_of(array))
    return f"InMemory<{name}>" if array.element in dtypes.SHORT_FLOATS else name


def _global(name: str) -> str:
    return f"::{name}" if "::" in name else name


def _literal(value: Value) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        sign = "-" if math.copysign(1, value) < 0 else ""
        special = '__builtin_nan("")' if math.isnan(value) else "__builtin_inf()"
        return value.hex() if math.isfinite(value) else sign + special
    return f"{value}ull" if int(value) >= 0 else f"({int(value) + 1}ll - 1)"


def template_argument(param: TypeParam | ValueParam, value: Value) -> str:
    if isinstance(param, TypeParam):
        return cxx_type(str(value))
    return f"static_cast<{cxx_type(param.element)}>({_literal(value)})"


def function_name(declared: Signature, arguments: Mapping[str, Value]) -> str:
    """The op as an expression, such as `::optics::blur<float, 3>`."""
    name = "::" + "::".join((*declared.scope, declared.name))
    template = [template_argument(t, arguments[t.name]) for t in declared.template]
    return f"{name}<{', '.join(template)}>" if template else name


def describe_op(
    instance: Instance,
    tuning: Tuning,
    code: str | Output,
    in_turn: bool = False,
) -> str:
    """The struct `Op`, for use in the namespace `ferrule::detail::glue`.

    `code` is a function's name, or the compiler's code for CUDA, which takes every extent after the
    parameters. With `in_turn`, one thread runs the points of a member.
    """
    signature = instance.signature
    passed = [_param(instance, tuning, p) for p in signature.params]
    if isinstance(code, str):
        base, self_cleared, call = "Launched", "", f"  FERRULE_GLUE_CALL({code})\n"
    else:
        base, self_cleared, call = "emitted::Invocation", code.self_cleared, ""
        grid = f"Grid<{', '.join(f'Fixed<{length}>' for length in code.grid)}>"
        passed = [grid if code.grid and each.startswith("Grid<") else each for each in passed]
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
        f"  static constexpr bool kInTurn = {_literal(in_turn)};\n"
        f"{call}}};\n"
    )


def entry(header: str, declarations: str, run: str) -> str:
    """The end of a library whose entry is the function `run` of `header`."""
    return (
        f"#include <ferrule/{header}>\n"
        "namespace ferrule::detail::glue {\n"
        f"{declarations}"
        f"FERRULE_GLUE_ENTRY(Op, {run})\n"
        "}\n"
    )


def _param(instance: Instance, tuning: Tuning, param: Param) -> str:
    signature = instance.signature
    if isinstance(param, ArrayParam):
        slot = signature.arrays.index(param)
        role, stride = param.role.name.lower(), tuning.strides[slot].name.lower()
        fields = [f"Role::{role}", element_type(param), str(slot), f"Stride::{stride}"]
        if param.whole_batch:
            fields.append(f"Extent<{len(instance.extents)}>")
        return f"Array<{', '.join(fields + _extents(instance, tuning, param.dims))}>"
    if isinstance(param, StaticParam):
        return f"Static<{cxx_type(dtype_of(param))}, {signature.statics.index(param)}>"
    if isinstance(param, IndexParam):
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


def describe_default(
    declared: Signature, default: Expression, element: str, arguments: Mapping[str, Value]
) -> str:
    """The end of a library whose `ferrule_default()` returns a default, widened to 64 bits."""
    known = [t for t in declared.template if t.name in arguments]
    members = "".join(
        f"  using {t.name} = {template_argument(t, arguments[t.name])};\n"
        if isinstance(t, TypeParam)
        else f"  static constexpr auto {t.name} = {template_argument(t, arguments[t.name])};\n"
        for t in known
    )
    wide = "double" if element in dtypes.FLOATS else "long long"
    return (
        "".join(f"namespace {name} {{\n" for name in declared.scope)
        + f"struct FerruleDefault {{\n{members}"
        f"  static {cxx_type(element)} get() {{ return {default.text}; }}\n"
        "};\n"
        f'extern "C" __attribute__((visibility("default"))) {wide} ferrule_default() {{\n'
        f"  return static_cast<{wide}>(FerruleDefault::get());\n"
        "}\n" + "}\n" * len(declared.scope)
    )
