"""Ops whose builds come from a bundle."""

import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ferrule._bundles import folder as folders
from ferrule._bundles import machines, signatures
from ferrule._bundles.folder import Folder
from ferrule._bundles.manifest import Arguments, Entry
from ferrule._derivatives.definition import FormDefinition
from ferrule._errors import CompileError
from ferrule._native.joined import JoinedDefinition
from ferrule._ops.library import Library
from ferrule._ops.op import Op
from ferrule._programs import resolve
from ferrule._programs.code import CodeFile
from ferrule._programs.instance import Build, Definition, Instance, Pending
from ferrule._programs.tuning import Tuning
from ferrule._runtime import Stride
from ferrule._signature import dtypes
from ferrule._signature.model import Expression, Kind, TypeParam, Value, python_name

# Where each bundle that this process has opened was last seen, by checksum.
_folders: dict[str, Folder] = {}
_definitions: weakref.WeakValueDictionary[tuple[str, int], "BundledDefinition"] = (
    weakref.WeakValueDictionary()
)


class BundledDefinition(Definition):
    def __init__(self, folder: Folder, number: int) -> None:
        self.stored = folder.manifest.ops[number]
        identity = {"origin": "bundle", "checksum": folder.checksum, "number": number}
        super().__init__(self.stored.signature, identity)
        self.folder = folder
        self.bundle_version = folder.manifest.version
        self.levels = machines.usable_levels()
        self.platforms = {
            "cuda" if b.target == machines.CUDA else "cpu" for b in self.stored.builds
        }
        _folders[folder.checksum] = folder
        _definitions[folder.checksum, number] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.folder.path, self.signature.name, dict(self.identity))

    def instance(self, arguments: Arguments) -> Instance:
        self._check_built(arguments)
        return super().instance(arguments)

    def _check_built(self, arguments: Arguments) -> None:
        """`arguments` may be only the first few."""
        matching, chosen = [entry.arguments for entry in self.stored.builds], list[str]()
        for param in self.signature.template[: len(arguments)]:
            name, value = param.name, arguments[param.name]
            built = list(dict.fromkeys(str(each[name]) for each in matching))
            if str(value) not in built:
                is_type = isinstance(param, TypeParam)
                raise (TypeError if is_type else ValueError)(
                    f"{self.signature.name}: {name}={value} was not built: the bundle "
                    f"{self.folder.path} has {name}={','.join(built)}"
                    f"{' with ' * bool(chosen)}{', '.join(chosen)}; "
                    f"{'convert the arguments' if is_type else 'pass one of those'}, or rebuild it "
                    f"with --{'types' if is_type else 'values'} {name}={','.join(built)},{value}"
                )
            matching = [each for each in matching if str(each[name]) == str(value)]
            chosen.append(f"{name}={value}")

    def evaluate(self, default: Expression, element: str, arguments: Arguments) -> Value:
        self._check_built(arguments)
        for each in self.stored.defaults:
            same = (each.expression, each.element) == (default.text, element)
            if same and _text(each.arguments) == _text(arguments):
                return each.value
        return super().evaluate(default, element, arguments)

    def needs_float(self, name: str, arguments: Pending, given_float: bool) -> bool:
        built = [entry.arguments for entry in self.stored.builds]
        if given_float and any(each[name] in dtypes.FLOATS for each in built):
            return True
        others = {
            other: str(value)
            for other, value in arguments.items()
            if other != name and not isinstance(value, Expression)
        }
        if not any(others.items() <= _text(each).items() for each in built):
            # The other integers may be about to become floats too.
            others = {other: dtypes.FLOAT_OF.get(text, text) for other, text in others.items()}
        return any(
            each.parameter == name and others.items() <= _text(each.arguments).items()
            for each in self.stored.promotions
        )

    def on(self, platform: str) -> Definition:
        if platform not in self.platforms:
            remedy = "--cuda and the GPU's architecture" if platform == "cuda" else "a .cc file"
            raise NotImplementedError(
                f"{self.signature.name}: is called on {platform}, but the bundle "
                f"{self.folder.path} has it for {' and '.join(self.platforms)} alone; move the "
                f"arguments there, or rebuild it with {remedy}"
            )
        return self

    def build(self, instance: Instance, platform: str, tuning: Tuning) -> Build:
        """`instance` is of this op, or of one of its derivatives."""
        self.on(platform)
        entry = self._choose(instance, platform, tuning)
        where, name = self.folder.path, self.signature.name
        fits = len(entry.tuning.strides) == len(instance.signature.arrays)
        if not fits or entry.layout != signatures.layout(instance):
            raise CompileError(
                f"{where}: its code for {name} takes other buffers than this Ferrule passes; "
                "rebuild the bundle with this version"
            )
        path = self.folder.verified(entry.file, "has changed since it was loaded", "load it again")
        family = f"{self.folder.checksum} {entry.states}"
        code, on_cuda = CodeFile(path, entry.symbol, family, str(where)), platform == "cuda"
        recordable = on_cuda and self.signature.kind is Kind.KERNEL
        return Build(code, entry.tuning, entry.grain, on_cuda, entry.room, recordable)

    def _choose(self, instance: Instance, platform: str, offered: Tuning) -> Entry:
        computes, primal = instance.definition.computes, instance
        if isinstance(form := instance.definition, FormDefinition):
            primal = form.primal
            if (order := form.form.directions + form.form.reverse) > 1:
                raise TypeError(
                    f"{self.signature.name}: a derivative of order {order} was not built, as a "
                    "bundle holds only first derivatives; load the source instead, or write the "
                    "derivative as a kernel and attach it with op.with_derivatives(jvp=...)"
                )
            if self.bundle_version == 1 and platform == "cuda":
                raise CompileError(
                    f"{self.signature.name}: nvcc miscompiled the derivatives of Ferrule 0.1.0, "
                    f"which built {self.folder.path}; rebuild it, or differentiate on the CPU"
                )
        targets = self.levels if platform == "cpu" else [machines.CUDA]
        entries = [
            entry
            for entry in self.stored.builds
            if (entry.computes, _text(entry.arguments)) == (computes, _text(primal.arguments))
            and entry.target in targets
            and set(entry.tuning.sizes) <= set(offered.sizes)
        ]
        if entries:
            return min(entries, key=lambda e: (targets.index(e.target), _misfit(e.tuning, offered)))
        what = {"op": "", "jvp": "the forward derivative of ", "vjp": "the gradient of "}[computes]
        remedy = "" if computes == "op" else ", or give the op a rule with op.with_derivatives(...)"
        raise TypeError(
            f"{self.signature.name}: {what}{primal} was not built for {platform} in the bundle "
            f"{self.folder.path}; rebuild it, and see what `ferrule build` skips{remedy}"
        )


def _misfit(built: Tuning, offered: Tuning) -> tuple[int, ...]:
    """Least for the fastest build. Each is right: the runtime cuts up a loop that does not fit."""
    pairs = list(zip(built.strides, offered.strides, strict=False))
    wrong = sum(has not in (Stride.ANY, wanted) for has, wanted in pairs)
    return wrong, -len(built.sizes), sum(has is not wanted for has, wanted in pairs)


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


def _text(arguments: Arguments) -> dict[str, str]:
    """Unlike the values, this tells 0.0 from -0.0, and a NaN equals itself."""
    return {name: str(value) for name, value in arguments.items()}


def _find(name: str, identity: Mapping[str, Any]) -> BundledDefinition | None:
    folder, number = _folders.get(identity["checksum"]), identity["number"]
    if folder is None or number not in range(len(folder.manifest.ops)):
        return None
    return _definitions.get((folder.checksum, number)) or BundledDefinition(folder, number)


def _restore(path: Path, name: str, identity: Mapping[str, Any]) -> BundledDefinition:
    if identity["checksum"] not in _folders and path.is_dir():
        folder = folders.read(path)
        _folders[folder.checksum] = folder
    if definition := _find(name, identity):
        return definition
    raise CompileError(
        f"{name}: was pickled from a bundle that is no longer at {path}; load that bundle first"
    )


resolve.register_finder("bundle", _find)
