"""The file that describes a bundle. `docs/shipping.md` specifies it."""

import hashlib
import json
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from ferrule._bundles.signatures import StoredSignature, one_of
from ferrule._errors import CompileError
from ferrule._programs.instance import Room
from ferrule._programs.tuning import Tuning
from ferrule._signature import dtypes
from ferrule._signature.model import Value

NAME = "ferrule-bundle.json"
VERSION = 2
FOLDER = r"code-[0-9a-f]{16}"

Arguments = Mapping[str, Value]
_File = Annotated[str, Meta(pattern=r"^[\w+][\w+.@-]{0,254}\Z")]
_Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]


class Entry(Struct, frozen=True, omit_defaults=True, dict=True):
    """One build."""

    arguments: Arguments
    computes: str  # "op", or the derivative "jvp" or "vjp".
    target: str  # A level of CPU, or "cuda".
    file: str
    symbol: Annotated[str, Meta(pattern=r"^[A-Za-z_][A-Za-z_0-9]*\Z")]
    states: _Count  # Builds with the same number share their states.
    grain: Annotated[int, Meta(ge=1, le=1 << 20)]
    strides: Annotated[str, Meta(pattern=r"^[ADS]*\Z")]
    sizes: Mapping[str, _Count]
    layout: str
    room: Room | None = None

    @cached_property
    def tuning(self) -> Tuning:
        return Tuning.from_description({"strides": self.strides, "sizes": self.sizes})


class Default(Struct, frozen=True, rename={"element": "type"}):
    """What the compiler made of a default, given the template arguments ahead of it."""

    expression: str
    element: str
    arguments: Arguments
    value: Value


class Promotion(Struct, frozen=True):
    """With these template arguments, an integer in place of `parameter` would lose a fraction."""

    parameter: str
    arguments: Arguments


class StoredOp(StoredSignature, frozen=True, omit_defaults=True):
    defaults: tuple[Default, ...]
    builds: tuple[Entry, ...]
    promotions: tuple[Promotion, ...] = ()

    def __post_init__(self) -> None:
        template = self.signature.template
        if not any(build.computes == "op" for build in self.builds):
            raise ValueError(f"{self.name} has no builds")
        for build in self.builds:
            if build.arguments.keys() != {param.name for param in template}:
                raise ValueError(f"a build of {self.name} has other arguments than its template")
            for name in self.signature.types:
                one_of(name, build.arguments[name], dtypes.CXX_TYPES)


class _Header(Struct, frozen=True):
    """What every version starts with."""

    format: Literal["ferrule-bundle"]
    version: Annotated[int, Meta(ge=1)]


class Manifest(Struct, frozen=True):
    machine: str
    cuda: tuple[str, ...]
    folder: Annotated[str, Meta(pattern=rf"^{FOLDER}\Z")]
    files: Mapping[_File, str]  # The SHA-256 of each file in `folder`.
    ops: Annotated[tuple[StoredOp, ...], Meta(min_length=1)]  # Twice, if for both platforms.
    version: int = VERSION


def checksum_of(document: Mapping[str, Any]) -> str:
    rest = {name: value for name, value in document.items() if name != "checksum"}
    return hashlib.sha256(
        json.dumps(rest, sort_keys=True, separators=(",", ":")).encode()
    ).hexdigest()


def encode(manifest: Manifest) -> bytes:
    header = msgspec.to_builtins(_Header("ferrule-bundle", manifest.version))
    fields = json.loads(json.dumps(msgspec.to_builtins(manifest)), parse_constant=_spell_float)
    document = header | {"checksum": ""} | fields
    document["checksum"] = checksum_of(document)
    return f"{json.dumps(document, indent=1, allow_nan=False)}\n".encode()


def _spell_float(constant: str) -> dict[str, str]:
    """JSON has no NaN or infinity."""
    return {"float": repr(float(constant))}


def _read_float(fields: dict[str, Any]) -> Any:
    return float(fields["float"]) if fields.get("float") in ("nan", "inf", "-inf") else fields


def decode(data: bytes, place: object) -> tuple[Manifest, str]:
    """The manifest and its checksum. Raises `ValueError` with the cause."""
    try:
        document = json.loads(data)
        if (version := msgspec.convert(document, _Header).version) > VERSION:
            raise CompileError(
                f"{place}: this bundle is newer than Ferrule: it has format version {version}, "
                f"but this Ferrule reads {VERSION}; run: pip install -U ferrule"
            )
        checksum = checksum_of(document)
        if document.get("checksum") != checksum:
            raise ValueError("it does not match its checksum")
        manifest = msgspec.convert(json.loads(data, object_hook=_read_float), Manifest)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    for file in (build.file for op in manifest.ops for build in op.builds):
        if file not in manifest.files:
            raise ValueError(f"the file {file[:80]!r} has no checksum")
    return manifest, checksum
