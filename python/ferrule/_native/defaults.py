"""Works out what needs an op's template arguments, or a program that runs: its other defaults."""

from collections.abc import Mapping
from typing import Any

from ferrule._build import jobs
from ferrule._build.options import BuildOptions
from ferrule._native import glue
from ferrule._signature import dtypes
from ferrule._signature.model import Expression, Signature, TypeParam, Value
from ferrule._simulator import building
from ferrule._source import Source

_EXPORTED = 'extern "C" __attribute__((visibility("default")))'


def in_scope(op: Signature, arguments: Mapping[str, Any], members: str, **types: str) -> str:
    """The struct `FerruleScope` beside the op, in which its template parameters have values."""
    lines = []
    for param in (each for each in op.written_template if each.name in arguments):
        value = arguments[param.name]
        text = value.text if isinstance(value, Expression) else glue.template_argument(param, value)
        if isinstance(param, TypeParam):
            lines.append(f"using {param.name} = {types.get(param.name, text)};")
        else:
            kind = param.holds or dtypes.spelled(param.element)
            lines.append(f"static constexpr {kind} {param.name} = {text};")
    openings = (f"namespace {scope} {{" for scope in op.scope)
    return " ".join(
        (*openings, "struct FerruleScope {", *lines, members, "};", "}" * len(op.scope))
    )


def evaluate(
    source: Source, op: Signature, default: Expression, element: str, arguments: Mapping[str, Value]
) -> Value:
    """By a small program, which also runs the source's global constructors."""
    is_text, is_float = element == dtypes.STRING, element in dtypes.FLOATS
    shown = "value" if is_text else "static_cast<double>(value)" if is_float else "+value"
    members = (
        f"static void ferrule_print({dtypes.spelled(element)} value = {default.text}) {{\n"
        f'  std::ofstream("answers") << std::hexfloat << {shown};\n}}'
    )
    name = "::".join((*op.scope, "FerruleScope"))
    epilogue = f"#include <fstream>\n{in_scope(op, arguments, members)}\n"
    epilogue += f"{_EXPORTED} void ferrule_evaluate() {{ {name}::ferrule_print(); }}"
    target = "cuda" if source.language == "cuda" and source.has_nvcc else "cpu"
    job = source.job(target, epilogue=epilogue)
    if source.language == "cuda" and source.options.simulate_cuda:
        linking = BuildOptions(libraries=(str(building.build(job).path),))
        job = jobs.Job("", job.label, linking, flags=["-Wl,--no-as-needed"], origin=job.origin)
    text = jobs.program_output(job).decode(errors="surrogateescape")
    if is_text or is_float:
        return text if is_text else float.fromhex(text)
    return text == "1" if element == "bool" else int(text)
