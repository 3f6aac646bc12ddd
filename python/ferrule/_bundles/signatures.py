"""An op's signature as a manifest holds it. The names here are part of the format."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any

import msgspec

from ferrule._programs.instance import Instance
from ferrule._signature import dtypes, model
from ferrule._signature.dims import parse_dims, spell_dims
from ferrule._signature.validate import validate

# The model's class for each "is".
_IN_TEMPLATE = {"type": model.TypeParam, "value": model.ValueParam}
_IN_PARAMS = {
    **{role.value: model.ArrayParam for role in model.Role},
    "Team": model.TeamParam,
    "Context": model.ContextParam,
    "Index": model.IndexParam,
    "value": model.StaticParam,
}
_KINDS = {cls: kind for each in (_IN_TEMPLATE, _IN_PARAMS) for kind, cls in each.items()}


class _Param(msgspec.Struct, frozen=True, omit_defaults=True):
    """A parameter of any class. It stores those of its fields that have a namesake here."""

    name: str
    kind: str = msgspec.field(name="is")
    element: str | model.Generic | None = msgspec.field(name="type", default=None)
    dims: str | None = None
    expression: str | None = None
    default: model.Value | model.Generic | None = None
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
        earlier = enumerate(self.template)
        template = tuple(_decode(each, _IN_TEMPLATE, self.template[:i]) for i, each in earlier)
        params = tuple(_decode(each, _IN_PARAMS, self.template) for each in self.params)
        signature = model.Signature(self.name, self.kind, params, template, self.doc)
        validate(signature)
        return signature


def one_of(name: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f'"{name}" must be one of {", ".join(choices)}, got {value!r:.40}')
    return value


def encode(param: model.Param | model.TypeParam | model.ValueParam) -> _Param:
    fields: dict[str, Any] = {"kind": _KINDS[type(param)]}
    for name, value in vars(param).items():
        if name == "role":
            fields["kind"] = value.value
        elif name == "dims":
            fields[name] = spell_dims(value, getattr(param, "whole_batch", False))
        elif isinstance(value, model.Expression):
            fields["expression"] = value.text
        elif name in _Param.__struct_fields__:
            fields[name] = value
    return _Param(**fields)


def _decode(stored: _Param, classes: Mapping[str, Any], template: Sequence[_Param]) -> Any:
    """It may name the types in `template`."""
    cls = classes[one_of("is", stored.kind, classes)]
    types = [each.name for each in template if each.kind == "type"]
    fields = msgspec.structs.asdict(stored)
    if cls in (model.ArrayParam, model.IndexParam):
        if stored.dims is None:
            raise ValueError('"dims" is missing')
        fields["dims"], fields["whole_batch"] = parse_dims(stored.dims)
    if cls is model.ArrayParam:
        fields |= {"role": model.Role(stored.kind), "element": _decode_type(stored.element, types)}
    elif cls is model.TypeParam and stored.default is not None:
        fields["default"] = _decode_type(stored.default, types)
    elif cls is model.ValueParam:
        one_of("type", stored.element, [dtypes.STRING] if stored.choices else dtypes.CXX_TYPES)
    elif cls is model.StaticParam and stored.element != dtypes.STRING:
        fields["element"] = _decode_type(stored.element, types)
    if stored.kind == "value" and isinstance(stored.default, model.Generic):
        raise ValueError('the "default" of a value must not be a type')
    if stored.kind == "value" and stored.expression is not None:
        fields["default"] = model.Expression(stored.expression)
    return cls(**{name: fields[name] for name in fields.keys() & cls.__dataclass_fields__})


def _decode_type(stored: object, types: list[str]) -> model.Element:
    if isinstance(stored, model.Generic):
        return model.Generic(one_of("parameter", stored.name, types), stored.complex)
    return one_of("type", stored, dtypes.CXX_TYPES)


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
