"""One op from a function for the CPU and its namesake for CUDA."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ferrule._errors import CompileError
from ferrule._native.definition import NativeDefinition
from ferrule._native.host_ops import platform_of
from ferrule._programs.instance import Definition, Pending
from ferrule._signature import model
from ferrule._signature.dims import spell_dims


class JoinedDefinition(Definition):
    """A compiled program names the part for its platform, so this needs no finder."""

    def __init__(self, cpu: Definition, cuda: Definition) -> None:
        signature = replace(cpu.signature, doc=cpu.signature.doc or cuda.signature.doc)
        super().__init__(signature, {"origin": "joined", "parts": [cpu.identity, cuda.identity]})
        self.parts = {"cpu": cpu, "cuda": cuda}
        self.simulated = cuda.simulated

    def __reduce__(self) -> tuple[Any, ...]:
        return JoinedDefinition, (self.parts["cpu"], self.parts["cuda"])

    def on(self, platform: str) -> Definition:
        return self.parts[platform].on(platform)

    def needs_float(self, name: str, arguments: Pending, given_float: bool) -> bool:
        return any(part.needs_float(name, arguments, given_float) for part in self.parts.values())

    def evaluate(
        self, default: model.Expression, element: str, arguments: Mapping[str, model.Value]
    ) -> model.Value:
        return self.parts["cpu"].evaluate(default, element, arguments)


def join(namesakes: Sequence[NativeDefinition]) -> Definition:
    """The one op that these declarations make. Raises `CompileError` if they cannot be one."""
    if len(namesakes) == 1:
        return namesakes[0]
    for first, second in itertools.combinations(namesakes, 2):
        kinds = first.signature.kind, second.signature.kind
        has_objects = any(each.signature.objects or each.signature.makes for each in namesakes)
        if (
            model.Kind.KERNEL in kinds
            or has_objects
            or platform_of(first.source) == platform_of(second.source)
        ):
            raise CompileError(
                f"{_place(second.signature)}: {second.signature.name} is also declared at "
                f"{_place(first.signature)}; rename one, or load the files apart"
            )
    cpu, cuda = sorted(namesakes, key=lambda definition: platform_of(definition.source))
    pairs = itertools.zip_longest(_interface(cuda.signature), _interface(cpu.signature))
    for here, there in pairs:
        if here != there:
            raise CompileError(
                f"{_place(cuda.signature)}: {cuda.signature.name} has {here or 'nothing more'} "
                f"where {_place(cpu.signature)} has {there or 'nothing more'}; to be one op, the "
                "two may differ only in their Context and Scratch"
            )
    return JoinedDefinition(cpu, cuda)


def _place(signature: model.Signature) -> str:
    return f"{signature.file}:{signature.line}"


def _interface(signature: model.Signature) -> list[str]:
    """All that a caller can see, as text for a message."""
    visible: set[model.ArrayParam | model.StaticParam]
    visible = {*signature.statics, *signature.arguments, *signature.results}
    return [
        f"FERRULE_{signature.kind.name}",
        *(f"the template parameter `{_spell(t)}`" for t in signature.template),
        *(f"`{_spell(p)}`" for p in sorted(visible, key=signature.params.index)),
        *(f"the dim {name}" for name in sorted(signature.dim_names)),
    ]


def _spell(param: model.ArrayParam | model.StaticParam | model.TypeParam | model.ValueParam) -> str:
    if isinstance(param, model.ArrayParam):
        dims = spell_dims(param.dims, param.whole_batch)
        return f'{param.role.value}<{param.element}, "{dims}"> {param.name}'
    kind = "class" if isinstance(param, model.TypeParam) else param.element
    default = param.default if isinstance(param.default, model.Generic) else repr(param.default)
    return f"{kind} {param.name}" + ("" if param.default is None else f" = {default}")
