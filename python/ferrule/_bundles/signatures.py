"""An op's signature as a manifest holds it. The names here are part of the format."""

from typing import Any

from ferrule._bundles import fields
from ferrule._programs.instance import Instance
from ferrule._signature import dtypes
from ferrule._signature.dims import Dim, parse_dims
from ferrule._signature.model import (
    ArrayParam,
    ContextParam,
    Element,
    Expression,
    Generic,
    IndexParam,
    Kind,
    Param,
    Role,
    Signature,
    StaticParam,
    TeamParam,
    TypeParam,
    Value,
    ValueParam,
)
from ferrule._signature.validate import validate

_ROLES = {role.value: role for role in Role}


def encode(signature: Signature) -> dict[str, Any]:
    return {
        "name": signature.name,
        "kind": signature.kind.value,
        "doc": signature.doc,
        "template": [_encode_param(param) for param in signature.template],
        "params": [_encode_param(param) for param in signature.params],
    }


def _encode_param(param: Param | TypeParam | ValueParam) -> dict[str, Any]:
    entry: dict[str, Any] = {"name": param.name}
    if isinstance(param, ArrayParam):
        dims = _spell(param.dims, param.whole_batch)
        return entry | {"is": param.role.value, "type": _encode_type(param.element), "dims": dims}
    if isinstance(param, IndexParam):
        return entry | {"is": "Index", "dims": _spell(param.dims)}
    if isinstance(param, TeamParam | ContextParam):
        return entry | {"is": "Team" if isinstance(param, TeamParam) else "Context"}
    if isinstance(param, TypeParam):
        default = {"default": _encode_type(param.default)} if param.default else {}
        return entry | {"is": "type"} | default
    entry |= {"is": "value", "type": _encode_type(param.element)}
    if isinstance(param.default, Expression):
        entry["expression"] = param.default.text
    elif param.default is not None:
        entry["default"] = fields.encode_value(param.default)
    return entry


def _spell(dims: tuple[Dim, ...], whole_batch: bool = False) -> str:
    return ",".join(["..."] * whole_batch + [str(dim) for dim in dims])


def _encode_type(element: Element) -> Any:
    if isinstance(element, Generic):
        return {"parameter": element.name, "complex": element.complex}
    return element


def decode(entry: Any) -> Signature:
    """Raises `ValueError` with the cause."""
    template: list[TypeParam | ValueParam] = []
    types: list[str] = []
    for each in fields.get(entry, "template", list):
        name = fields.get(each, "name", str)
        if fields.one_of(each, "is", ("type", "value")) == "type":
            default = _decode_type(each, "default", types) if "default" in each else None
            template.append(TypeParam(name, default))
            types.append(name)
        else:
            element = fields.one_of(each, "type", dtypes.CXX_TYPES)
            template.append(ValueParam(name, element, _decode_default(each)))
    signature = Signature(
        fields.get(entry, "name", str),
        Kind(fields.one_of(entry, "kind", [kind.value for kind in Kind])),
        tuple(_decode_param(each, types) for each in fields.get(entry, "params", list)),
        tuple(template),
        fields.get(entry, "doc", str),
    )
    if not signature.name.isidentifier():
        raise ValueError(f"{signature.name[:40]!r} is not the name of an op")
    validate(signature)
    return signature


def _decode_param(entry: Any, types: list[str]) -> Param:
    name = fields.get(entry, "name", str)
    kind = fields.one_of(entry, "is", (*_ROLES, "Team", "Context", "Index", "value"))
    if kind in ("Team", "Context"):
        return TeamParam(name) if kind == "Team" else ContextParam(name)
    if kind == "value":
        is_text = entry.get("type") == dtypes.STRING
        element = dtypes.STRING if is_text else _decode_type(entry, "type", types)
        return StaticParam(name, element, _decode_default(entry))
    dims, whole_batch = parse_dims(fields.get(entry, "dims", str))
    if kind == "Index":
        return IndexParam(name, dims)
    return ArrayParam(name, _ROLES[kind], _decode_type(entry, "type", types), dims, whole_batch)


def _decode_type(entry: Any, name: str, types: list[str]) -> Element:
    if not isinstance(generic := entry.get(name), dict):
        return fields.one_of(entry, name, dtypes.CXX_TYPES)
    return Generic(fields.one_of(generic, "parameter", types), fields.get(generic, "complex", bool))


def _decode_default(entry: Any) -> Value | Expression | None:
    if "expression" in entry:
        return Expression(fields.get(entry, "expression", str))
    return fields.decode_value(entry["default"]) if "default" in entry else None


def layout(instance: Instance) -> str:
    """The order in which code finds its arrays, static values and extents.

    A build stores this, so that a Ferrule which would pass them otherwise refuses to call it.
    """
    signature = instance.signature
    arrays = (
        f"{p.role.value} {p.element}[{_spell(p.dims, p.whole_batch)}] {p.name}"
        for p in signature.arrays
    )
    statics = (f"{p.element} {p.name}" for p in signature.statics)
    extents = (text for text, *_ in instance.extents.nodes({}))
    return "; ".join(map(", ".join, (arrays, statics, extents, [_spell(signature.grid)])))
