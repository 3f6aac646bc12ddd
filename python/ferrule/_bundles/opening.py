"""From a bundle's folder to callable ops."""

from pathlib import Path

from ferrule._bundles import folder as folders
from ferrule._bundles.definition import BundledDefinition
from ferrule._errors import CompileError
from ferrule._jax import differentiation
from ferrule._native.definition import NativeDefinition
from ferrule._native.joined import JoinedDefinition
from ferrule._ops.library import Library
from ferrule._ops.op import Op
from ferrule._programs.instance import Definition
from ferrule._signature.model import python_name

differentiation.jvp.register(BundledDefinition, differentiation.jvp.dispatch(NativeDefinition))


def open_bundle(path: Path) -> Library:
    folder = folders.read(path)
    named: dict[str, list[BundledDefinition]] = {}
    for number, op in enumerate(folder.manifest.ops):
        named.setdefault(python_name(op.name), []).append(BundledDefinition(folder, number))
    return Library(str(path), [Op(_joined(parts)) for parts in named.values()])


def _joined(parts: list[BundledDefinition]) -> Definition:
    if len(parts) == 1:
        return parts[0]
    if [part.platforms for part in parts] != [{"cpu"}, {"cuda"}]:
        raise CompileError(
            f"{parts[0].folder.path}: this bundle is damaged: it has {parts[0].signature.name} "
            "twice; rebuild it with `ferrule build`"
        )
    return JoinedDefinition(*parts)
