"""What an author asks to have in a bundle, and the instances of each op that follow."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ferrule._build.options import BuildOptions
from ferrule._bundles import machines
from ferrule._bundles.manifest import Arguments
from ferrule._ops import promotion, values
from ferrule._programs.instance import Definition, concrete
from ferrule._signature import dtypes
from ferrule._signature.model import Expression, Kind, Signature, TypeParam, Value, ValueParam

# By `op.name`, by `name`, or for types also by "", which stands for every other type parameter.
Choices = Mapping[str, Sequence[str]]
Sizes = tuple[tuple[str, int], ...]

_CPU_FLAG = re.compile(r"-m(arch=|cpu=|avx|s?sse[34]|fma|bmi|f16c|popcnt|lzcnt|movbe|amx).*")


@dataclass(frozen=True)
class Request:
    sources: Sequence[str]
    options: BuildOptions
    types: Choices
    values: Choices  # Of template parameters, and of dims.
    levels: Sequence[str]  # Of CPU, beside the baseline.
    cuda: Sequence[str]
    derivatives: bool


def check_options(request: Request) -> None:
    """Raises `ValueError`."""
    for name in (name for names in request.types.values() for name in names):
        if name not in dtypes.CXX_TYPES:
            raise ValueError(f"--types takes {', '.join(dtypes.CXX_TYPES)}, got {name!r}")
    for level in request.levels:
        if level not in machines.levels():
            raise ValueError(f"--cpu takes {', '.join(machines.levels())}, got {level!r}")
    for architecture in request.cuda:
        if not re.fullmatch(r"sm_[0-9]{2,3}[af]?", architecture):
            raise ValueError(f"--cuda takes architectures such as sm_80, got {architecture!r}")
    if "FERRULE_CHECKED" in dict(request.options.defines):
        raise ValueError("a bundle cannot be checked; load the source with checked=True instead")
    for flag in filter(_CPU_FLAG.fullmatch, request.options.cxx_flags):
        raise ValueError(
            f"{flag} would keep the bundle from running on older CPUs; remove it, as --cpu "
            "builds for each level"
        )


def check_names(request: Request, signatures: Sequence[Signature]) -> None:
    """Raises `ValueError` for a choice that no op would take."""
    types, others = {""}, set[str]()
    for op in signatures:
        for param in op.written_template:
            (types if isinstance(param, TypeParam) else others).update(_keys(op, param.name))
        others.update(key for name in _tunable_dims(op) for key in _keys(op, name))
    for option, given, known, what in (
        ("--types", request.types, types, "type parameter"),
        ("--values", request.values, others, "template value, and no kernel has the dim,"),
    ):
        for name in given.keys() - known:
            plain = ", ".join(sorted(key for key in known if key and "." not in key))
            raise ValueError(f"{option}: no op has the {what} {name}; there is {plain or 'none'}")


def _keys(op: Signature, name: str) -> tuple[str, str]:
    return f"{op.name}.{name}", name


def _chosen(choices: Choices, op: Signature, name: str) -> Sequence[str]:
    return next((choices[key] for key in _keys(op, name) if key in choices), ())


def is_insisted_on(request: Request, op: Signature) -> bool:
    """Whether the author chose each of the op's types for this op alone."""
    return bool(op.types) and all(f"{op.name}.{name}" in request.types for name in op.types)


def arguments_of(
    request: Request, definition: Definition, earlier: Arguments | None = None
) -> Iterator[Arguments]:
    """Every combination of template arguments to build, that starts with `earlier`."""
    earlier, template = earlier or {}, definition.signature.template
    if len(earlier) == len(template):
        yield earlier
        return
    param = template[len(earlier)]
    if isinstance(param, TypeParam):
        choices: Sequence[Value] = _types(request, definition.signature, param, earlier)
    else:
        choices = _values(request, definition, param, earlier)
    for choice in {repr(choice): choice for choice in choices}.values():
        yield from arguments_of(request, definition, {**earlier, param.name: choice})


def _types(request: Request, op: Signature, param: TypeParam, earlier: Arguments) -> list[str]:
    names = list(_chosen(request.types, op, param.name) or request.types.get("") or ())
    names = names or ["float32", "float64"]
    if param.default is not None and not any(p.names(param.name) for p in op.arguments):
        names.append(concrete(param.default, earlier))
    if promotion.is_part_of_complex(op, param.name):
        names = [dtypes.PART_OF.get(name, name) for name in names]
    return names


def _values(
    request: Request, definition: Definition, param: ValueParam, earlier: Arguments
) -> list[Value]:
    op = definition.signature
    if param not in op.written_template:
        return [False, True]
    if every := [name for name, _ in param.choices]:
        for name in set(chosen := _chosen(request.values, op, param.name)) - set(every):
            raise ValueError(
                f"--values: {param.name} of {op.name} takes {', '.join(every)}, got {name!r}"
            )
        return [name for name in every if name in (chosen or every) or name == param.default]
    found = [_parse(op, param, text) for text in _chosen(request.values, op, param.name)]
    if isinstance(param.default, Expression):
        found.append(definition.evaluate(param.default, param.element, earlier))
    elif param.default is not None:
        found.append(param.default)
    if not found:
        raise ValueError(
            f"{op.name}: the template parameter {param.name} has no default; say which values to "
            f"build, as in --values {param.name}=2,3"
        )
    return [values.static_value(op.name, param.name, param.element, value) for value in found]


def _parse(op: Signature, param: ValueParam, text: str) -> Value:
    try:
        if param.element == "bool":
            return {"true": True, "1": True, "false": False, "0": False}[text.lower()]
        return float(text) if param.element in dtypes.FLOATS else int(text, 0)
    except (KeyError, ValueError):
        raise ValueError(
            f"--values: {param.name} of {op.name} must be {param.element}, got {text!r}"
        ) from None


def _tunable_dims(op: Signature) -> list[str]:
    constants = {param.name for param in op.template}
    return [name for name in op.dim_names if name not in constants and op.kind is Kind.KERNEL]


def sizes_of(request: Request, op: Signature) -> list[Sizes]:
    """The lengths of dims that get builds of their own, after the build for any length."""
    combinations: list[Sizes] = [()]
    for name in _tunable_dims(op):
        texts = _chosen(request.values, op, name)
        lengths = dict.fromkeys(int(_parse(op, ValueParam(name, "int64"), t)) for t in texts)
        if not all(0 < length <= 64 for length in lengths):
            raise ValueError(
                f"--values: only lengths from 1 to 64 gain by a build, got {name}={','.join(texts)}"
            )
        if lengths:
            combinations = [(*each, (name, n)) for each in combinations for n in lengths]
    return list(dict.fromkeys([(), *combinations]))
