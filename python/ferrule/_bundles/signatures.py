"""An op's signature as a manifest holds it. The names here are part of the format."""

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from typing import Any

import msgspec

from ferrule._programs.instance import Instance
from ferrule._signature import dtypes, model
from ferrule._signature.dims import parse_dims, spell_dims
from ferrule._signature.validate import validate

_ROLES = {role.value: role for role in model.Role}
# The fields that are stored as the model has them.
_EXTRAS = ("form", "holds", "inner", "optional", "choices")


class _Generic(msgspec.Struct, frozen=True):
    parameter: str
    complex: bool


class _Param(msgspec.Struct, frozen=True, omit_defaults=True, rename={"kind": "is"}):
    name: str
    kind: str
    type: str | _Generic | None = None
    dims: str | None = None
    expression: str | None = None
    default: model.Value | _Generic | None = None
    form: model.Form = model.Form.PLAIN
    holds: str = ""
    inner: int = 0
    optional: bool = False
    choices: tuple[tuple[str, int], ...] = ()


class StoredSignature(msgspec.Struct, frozen=True, dict=True):
    name: str
    kind: model.Kind
    doc: str
    template: tuple[_Param, ...]
    params: tuple[_Param, ...]

    @cached_property
    def signature(self) -> model.Signature:
        """Raises `ValueError` with the cause."""
        if not self.name.isidentifier():
            raise ValueError(f"{self.name[:40]!r} is not the name of an op")
        template: list[model.TypeParam | model.ValueParam] = []
        types: list[str] = []
        for each in self.template:
            if one_of("is", each.kind, ("type", "value")) == "type":
                default = None if each.default is None else _decode_type(each.default, types)
                template.append(model.TypeParam(each.name, default))
                types.append(each.name)
            else:
                element = one_of("type", each.type, ["str"] if each.choices else dtypes.CXX_TYPES)
                value = model.ValueParam(each.name, element, _decode_default(each))
                template.append(replace(value, holds=each.holds, choices=each.choices))
        plain = ((_decode_param(each, types), each) for each in self.params)
        params = tuple(replace(param, **_extras(each, param)) for param, each in plain)
        signature = model.Signature(self.name, self.kind, params, tuple(template), self.doc)
        validate(signature)
        return signature


def one_of(name: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f'"{name}" must be one of {", ".join(choices)}, got {value!r:.40}')
    return value


def encode(
    signature: model.Signature,
) -> tuple[str, model.Kind, str, tuple[_Param, ...], tuple[_Param, ...]]:
    """The fields of a `StoredSignature`."""
    template, params = (
        tuple(msgspec.structs.replace(_encode_param(p), **_extras(p, _Param)) for p in each)
        for each in (signature.template, signature.params)
    )
    return signature.name, signature.kind, signature.doc, template, params


def _extras(source: object, target: object) -> dict[str, Any]:
    shared = (name for name in _EXTRAS if hasattr(source, name) and hasattr(target, name))
    return {name: getattr(source, name) for name in shared}


def _encode_param(param: model.Param | model.TypeParam | model.ValueParam) -> _Param:
    if isinstance(param, model.ArrayParam):
        dims = spell_dims(param.dims, param.whole_batch)
        return _Param(param.name, param.role.value, _encode_type(param.element), dims)
    if isinstance(param, model.IndexParam):
        return _Param(param.name, "Index", dims=spell_dims(param.dims))
    if isinstance(param, model.TeamParam | model.ContextParam):
        return _Param(param.name, "Team" if isinstance(param, model.TeamParam) else "Context")
    if isinstance(param, model.TypeParam):
        default = _encode_type(param.default) if param.default else None
        return _Param(param.name, "type", default=default)
    element = _encode_type(param.element)
    if isinstance(param.default, model.Expression):
        return _Param(param.name, "value", element, expression=param.default.text)
    return _Param(param.name, "value", element, default=param.default)


def _encode_type(element: model.Element) -> str | _Generic:
    return (
        _Generic(element.name, element.complex) if isinstance(element, model.Generic) else element
    )


def _decode_param(stored: _Param, types: list[str]) -> model.Param:
    name = stored.name
    kind = one_of("is", stored.kind, (*_ROLES, "Team", "Context", "Index", "value"))
    if kind in ("Team", "Context"):
        return model.TeamParam(name) if kind == "Team" else model.ContextParam(name)
    if kind == "value":
        is_text = stored.type == dtypes.STRING
        element = dtypes.STRING if is_text else _decode_type(stored.type, types)
        return model.StaticParam(name, element, _decode_default(stored))
    if stored.dims is None:
        raise ValueError('"dims" is missing')
    dims, whole_batch = parse_dims(stored.dims)
    if kind == "Index":
        return model.IndexParam(name, dims)
    return model.ArrayParam(name, _ROLES[kind], _decode_type(stored.type, types), dims, whole_batch)


def _decode_type(stored: object, types: list[str]) -> model.Element:
    if isinstance(stored, _Generic):
        return model.Generic(one_of("parameter", stored.parameter, types), stored.complex)
    return one_of("type", stored, dtypes.CXX_TYPES)


def _decode_default(stored: _Param) -> model.Value | model.Expression | None:
    if isinstance(stored.default, _Generic):
        raise ValueError('the "default" of a value must not be a type')
    return stored.default if stored.expression is None else model.Expression(stored.expression)


def layout(instance: Instance) -> str:
    """The order in which code finds its arrays, static values and extents.

    A build stores this, so that a Ferrule which would pass them otherwise refuses to call it.
    """
    signature = instance.signature
    arrays = (
        f"{p.role.value} {p.element}[{spell_dims(p.dims, p.whole_batch)}] {p.name}"
        for p in signature.arrays
    )
    statics = (f"{p.element} {p.name}" for p in signature.statics)
    extents = (text for text, *_ in instance.extents.nodes({}))
    return "; ".join(map(", ".join, (arrays, statics, extents, [spell_dims(signature.grid)])))
