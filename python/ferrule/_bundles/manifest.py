"""The file that describes a bundle. `docs/shipping.md` specifies it."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from ferrule._bundles import fields, signatures
from ferrule._programs.instance import Room, Term
from ferrule._programs.tuning import Tuning
from ferrule._signature import dtypes
from ferrule._signature.model import Signature, TypeParam, Value

NAME = "ferrule-bundle.json"
VERSION = 2
FOLDER = r"code-[0-9a-f]{16}"
FILE = r"[\w+][\w+.@-]{0,254}"

_FORMAT = "ferrule-bundle"

Arguments = Mapping[str, Value]


class NewerError(ValueError):
    """The manifest is of a version that came after this Ferrule."""


@dataclass(frozen=True)
class Entry:
    """One build."""

    arguments: Arguments
    computes: str  # "op", or the derivative "jvp" or "vjp".
    target: str  # A level of CPU, or "cuda".
    file: str
    symbol: str
    states: int  # Builds with the same number share their states.
    grain: int
    tuning: Tuning
    layout: str
    room: Room | None


@dataclass(frozen=True)
class Default:
    """What the compiler made of a default, given the template arguments ahead of it."""

    expression: str
    element: str
    arguments: Arguments
    value: Value


@dataclass(frozen=True)
class Promotion:
    """With these template arguments, an integer in place of `parameter` would lose a fraction."""

    parameter: str
    arguments: Arguments


@dataclass(frozen=True)
class StoredOp:
    signature: Signature
    defaults: tuple[Default, ...]
    builds: tuple[Entry, ...]
    promotions: tuple[Promotion, ...]


@dataclass(frozen=True)
class Manifest:
    machine: str
    cuda: tuple[str, ...]
    folder: str
    files: Mapping[str, str]  # The SHA-256 of each file in `folder`.
    ops: tuple[StoredOp, ...]  # A function for both platforms is here twice.
    version: int = VERSION


def checksum_of(document: Mapping[str, Any]) -> str:
    rest = {name: value for name, value in document.items() if name != "checksum"}
    return hashlib.sha256(
        json.dumps(rest, sort_keys=True, separators=(",", ":")).encode()
    ).hexdigest()


def encode(manifest: Manifest) -> bytes:
    document = {
        "format": _FORMAT,
        "version": manifest.version,
        "checksum": "",
        "machine": manifest.machine,
        "cuda": list(manifest.cuda),
        "folder": manifest.folder,
        "files": dict(manifest.files),
        "ops": [_encode_op(op) for op in manifest.ops],
    }
    document["checksum"] = checksum_of(document)
    return f"{json.dumps(document, indent=1, allow_nan=False)}\n".encode()


def _encode_arguments(arguments: Arguments) -> dict[str, Any]:
    return {name: fields.encode_value(value) for name, value in arguments.items()}


def _encode_op(op: StoredOp) -> dict[str, Any]:
    defaults = [
        {
            "expression": default.expression,
            "type": default.element,
            "arguments": _encode_arguments(default.arguments),
            "value": fields.encode_value(default.value),
        }
        for default in op.defaults
    ]
    builds = [
        {
            "arguments": _encode_arguments(entry.arguments),
            "computes": entry.computes,
            "target": entry.target,
            "file": entry.file,
            "symbol": entry.symbol,
            "states": entry.states,
            "grain": entry.grain,
            "strides": entry.tuning.describe()["strides"],
            "sizes": dict(entry.tuning.sizes),
            "layout": entry.layout,
            **({"room": asdict(entry.room)} if entry.room else {}),
        }
        for entry in op.builds
    ]
    encoded = signatures.encode(op.signature) | {"defaults": defaults, "builds": builds}
    if op.promotions:
        encoded["promotions"] = [
            {"parameter": each.parameter, "arguments": _encode_arguments(each.arguments)}
            for each in op.promotions
        ]
    return encoded


def decode(data: bytes) -> tuple[Manifest, str]:
    """The manifest and its checksum. Raises `ValueError` with the cause."""
    try:
        document = json.loads(data)
        fields.one_of(document, "format", [_FORMAT])
        if (version := fields.count(document, "version", 1)) > VERSION:
            raise NewerError(f"has format version {version}, but this Ferrule reads {VERSION}")
        checksum = checksum_of(document)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if fields.get(document, "checksum", str) != checksum:
        raise ValueError("it does not match its checksum")
    files = fields.get(document, "files", dict)
    for name in files:
        fields.matching({"files": name}, "files", FILE, "plain names")
        fields.get(files, name, str)
    ops = tuple(_decode_op(op, files) for op in fields.get(document, "ops", list))
    if not ops:
        raise ValueError("it lists no ops")
    manifest = Manifest(
        fields.get(document, "machine", str),
        tuple(map(str, fields.get(document, "cuda", list))),
        fields.matching(document, "folder", FOLDER, "code- and 16 hexadecimal digits"),
        files,
        ops,
        version,
    )
    return manifest, checksum


def _decode_arguments(entry: Any) -> dict[str, Value]:
    given = fields.get(entry, "arguments", dict)
    return {name: fields.decode_value(value) for name, value in given.items()}


def _decode_op(entry: Any, files: Mapping[str, str]) -> StoredOp:
    signature = signatures.decode(entry)
    defaults = tuple(
        Default(
            fields.get(each, "expression", str),
            fields.get(each, "type", str),
            _decode_arguments(each),
            fields.decode_value(each.get("value")),
        )
        for each in fields.get(entry, "defaults", list)
    )
    builds = tuple(_decode_build(b, signature, files) for b in fields.get(entry, "builds", list))
    if not any(build.computes == "op" for build in builds):
        raise ValueError(f"{signature.name} has no builds")
    promotions = tuple(
        Promotion(fields.get(each, "parameter", str), _decode_arguments(each))
        for each in (fields.get(entry, "promotions", list) if "promotions" in entry else ())
    )
    return StoredOp(signature, defaults, builds, promotions)


def _decode_build(entry: Any, signature: Signature, files: Mapping[str, str]) -> Entry:
    arguments = _decode_arguments(entry)
    if arguments.keys() != {param.name for param in signature.template}:
        raise ValueError(f"a build of {signature.name} has other arguments than its template")
    for param in signature.template:
        if isinstance(param, TypeParam):
            fields.one_of(arguments, param.name, dtypes.CXX_TYPES)
    if (file := fields.get(entry, "file", str)) not in files:
        raise ValueError(f"the file {file[:80]!r} has no checksum")
    sizes = fields.get(entry, "sizes", dict)
    tuning = {
        "strides": fields.matching(entry, "strides", "[ADS]*", "made of A, D and S"),
        "sizes": {name: fields.count(sizes, name) for name in sizes},
    }
    return Entry(
        arguments,
        fields.get(entry, "computes", str),
        fields.get(entry, "target", str),
        file,
        fields.matching(entry, "symbol", r"[A-Za-z_][A-Za-z_0-9]*", "a C name"),
        fields.count(entry, "states"),
        fields.count(entry, "grain", 1, 1 << 20),
        Tuning.from_description(tuning),
        fields.get(entry, "layout", str),
        _decode_room(entry["room"]) if "room" in entry else None,
    )


def _decode_room(room: Any) -> Room:
    idle = tuple(map(str, fields.get(room, "idle", list)))
    terms = tuple(
        (
            fields.count(term, "bytes"),
            fields.matching(term, "times", r"( ?(g|[et]\d+))*", "factors"),
        )
        for term in fields.get(room, "tape", list)
    )
    return Room(idle, tuple(Term(*each) for each in terms), fields.get(room, "is_open", bool))
