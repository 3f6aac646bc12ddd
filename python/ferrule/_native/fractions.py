"""Asks Clang whether an integer, as a type parameter of an op, would lose a fraction.

It compares two instances. What converts a float to the integer in one, and is gone when the
parameter is `float`, is the parameter's doing. `int steps = sqrt(x.size())` is in both.
"""

import json
import re
from collections import Counter
from dataclasses import dataclass, replace

from ferrule._build import clang, jobs
from ferrule._build.flags import matching
from ferrule._native import conversions, glue
from ferrule._native.conversions import Conversion
from ferrule._programs.instance import Pending
from ferrule._signature.model import Expression, Generic, Signature, TypeParam
from ferrule._simulator import headers
from ferrule._source import Source

# It stands for every integer type. Little other code uses it, so most ops need one look.
_INTEGER = "long long"
_PLAIN_NAMES = {
    "bool": "bool",
    "int8": "signed char",
    "uint8": "unsigned char",
    "int16": "short",
    "uint16": "unsigned short",
    "int32": "int",
    "uint32": "unsigned int",
    "int64": "long",
    "uint64": "unsigned long",
}

_QUALIFIERS = ("__global__", "__device__", "__shared__", "__constant__", "__managed__")
_AS_CUDA = "#include <cuda_runtime.h>\n" + "".join(
    f"#define {word}\n" for word in (*_QUALIFIERS, "__noinline__", "__launch_bounds__(...)")
)
_LAUNCH = re.compile(rb"(?<!operator)<<<[^;]*?>>>(?=\s*\()")
_ERROR = re.compile(r"^(.*?:\d+):\d+: (?:fatal )?error: (.*)", re.MULTILINE)


@dataclass(frozen=True)
class _Reading:
    conversions: list[Conversion]
    errors: dict[str, str]  # By place. Those that every instance has are Clang's own trouble.

    def to(self, integer: str) -> Counter[Conversion]:
        return Counter(each for each in self.conversions if each.type == integer)

    def suspects(self, integer: str) -> Counter[Conversion]:
        """The user's own code may derive other integer types from the parameter."""
        return Counter(c for c in self.conversions if c.type == integer or jobs.MIRROR in c.file)


def needs_float(
    source: Source, op: Signature, name: str, arguments: Pending, given_float: bool
) -> bool:
    """As `Definition.needs_float`. Raises `TypeError` where no type would keep the fraction."""

    def read(cxx_type: str) -> _Reading:
        return _read(source, _instance(op, arguments, name, cxx_type), op.name)

    integer, whole = _INTEGER, read(_INTEGER)
    if whole.errors:
        own = _PLAIN_NAMES[str(arguments[name])]
        if (exact := read(own)).errors.keys() != whole.errors.keys():
            integer, whole = own, exact
    if not (whole.suspects(integer) or whole.errors or given_float):
        return False
    real = read("float")
    against_floats = {
        place: text for place, text in real.errors.items() if place not in whole.errors
    }
    if not against_floats:
        is_for_floats = real.errors.keys() < whole.errors.keys()
        return (
            given_float or is_for_floats or bool(whole.suspects(integer) - real.suspects(integer))
        )
    if integer == _INTEGER and whole.to(integer) and not _is_deliberate(against_floats):
        for lost in whole.to(integer) - read("long").to(integer):
            place, error = next(iter(against_floats.items()))
            raise TypeError(
                f"{op.name}: {name} is {arguments[name]}, which loses a fraction at "
                f"{jobs.unmirrored(lost.file)}:{lost.line}, and cannot be a float ({place}: "
                f"{error}); if that is meant, declare std::integral {name}, or pass {name}="
            )
    return False


def _is_deliberate(errors: dict[str, str]) -> bool:
    """The op's constraints fail where its address is taken."""
    return any(
        place.startswith("ferrule-generated") or text.startswith("static assertion")
        for place, text in errors.items()
    )


def _instance(op: Signature, arguments: Pending, name: str, cxx_type: str) -> str:
    """C++ that instantiates the op and its defaults, with `cxx_type` for the parameter `name`."""
    members = []
    for param in op.template:
        value = arguments[param.name]
        text = value.text if isinstance(value, Expression) else glue.template_argument(param, value)
        if isinstance(param, TypeParam):
            members.append(f"using {param.name} = {cxx_type if param.name == name else text};")
        else:
            members.append(
                f"static constexpr {glue.cxx_type(param.element)} {param.name} = {text};"
            )
    function = "::".join(("", *op.scope, op.name))
    body = [f"auto ferrule_op = &{function}<{', '.join(param.name for param in op.template)}>;"]
    body += [
        f"{{ {name} ferrule_default = {param.default.text}; }}"
        for param in op.statics
        if param.element == Generic(name) and isinstance(param.default, Expression)
    ]
    lines = (
        *(f"namespace {scope} {{" for scope in op.scope),
        *("struct FerruleInstance {", *members, "static void use(auto) {", *body, "}", "};"),
        "void ferrule_use() { FerruleInstance::use(0); }",
        "}" * len(op.scope),
    )
    return "\n".join(lines)


def _read(source: Source, instance: str, label: str) -> _Reading:
    """CUDA source is read as ordinary C++, with the simulator's headers."""
    is_cuda = source.language == "cuda"
    prologue = _AS_CUDA if is_cuda else "#define FERRULE_READING"
    flags = ("-w", "-ferror-limit=0", *clang.READING)
    job = source.job("clang", prologue=prologue, label=label, flags=flags)
    given = job.options.cxx_flags
    if is_cuda:
        files = {path: _LAUNCH.sub(_blank, text) for path, text in job.files.items()}
        job = job.plus(*(f"-I{each}" for each in headers.FOLDERS), files=files | headers.FILES)
        job = source.with_absent_headers(job)
        given += job.options.nvcc_flags
    # Not an epilogue, as defaults may use the user's macros.
    job = replace(job, text=job.text + instance).with_options(
        cxx_flags=matching(given, clang.MEANING)
    )
    product = jobs.syntax_tree(job, conversions.find, conversions.VERSION)
    found = [Conversion(*each) for each in json.loads(product.path.read_bytes())]
    return _Reading(found, dict(_ERROR.findall(product.log)))


def _blank(launch: re.Match[bytes]) -> bytes:
    return b"\n" * launch[0].count(b"\n")
