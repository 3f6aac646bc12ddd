"""Finds a call's template arguments, from its arrays, its keywords and the defaults."""

from collections.abc import Mapping
from typing import Any

from ferrule._ops import promotion, values
from ferrule._programs.instance import Definition, Instance, Pending, concrete
from ferrule._signature import dtypes, model


def missing(op: str, name: str, what: str) -> TypeError:
    return TypeError(f"{op}: missing the keyword {model.python_name(name)}, {what}")


def type_argument(
    definition: Definition,
    param: model.TypeParam,
    arrays: Mapping[str, Any],
    keywords: Mapping[str, Any],
    earlier: Pending,
) -> str:
    signature = definition.signature
    dtype: str | None = keywords.get(param.name) or promotion.promote(signature, param.name, arrays)
    if dtype is None and param.default is not None:
        dtype = concrete(param.default, earlier)
    if dtype is None:
        raise missing(signature.name, param.name, f"a dtype such as {param.name}=jnp.float32")
    if promotion.is_part_of_complex(signature, param.name) and dtype not in dtypes.COMPLEX_OF:
        raise TypeError(
            f"{signature.name}: {param.name} must be float32 or float64, as the op uses "
            f"Complex<{param.name}>, got {dtype}"
        )
    return dtype


def _value_argument(
    definition: Definition,
    param: model.ValueParam,
    arrays: Mapping[str, Any],
    keywords: Mapping[str, Any],
) -> model.Value | model.Expression:
    value = keywords.get(param.name)
    for array in definition.signature.arrays:
        if param.name == array.root + model.GIVEN:
            return array.name in arrays
        if value is None and param.name in array.dims and array.name in arrays:
            axis = array.dims.index(param.name) - len(array.dims)
            # With too few axes any value will do: matching the shapes then names the fault.
            shape = arrays[array.name].shape
            value = shape[axis] if -axis <= len(shape) else 0
    if value is None:
        value = param.default
    if isinstance(value, model.Expression):
        return value
    return values.static_value(definition.signature.name, param.name, param.element, value)


def promoted_arguments(
    definition: Definition, arrays: Mapping[str, Any], keywords: Mapping[str, Any]
) -> Pending:
    """The template arguments, with a float for each integer type that would lose a fraction."""
    signature = definition.signature
    arguments: dict[str, model.Value | model.Expression] = {}
    for param in signature.template:
        arguments[param.name] = (
            type_argument(definition, param, arrays, keywords, arguments)
            if isinstance(param, model.TypeParam)
            else _value_argument(definition, param, arrays, keywords)
        )
    for name in promotion.inferred(signature, arrays.keys(), keywords.keys()):
        real = dtypes.FLOAT_OF.get(str(arguments[name]))
        if real and definition.needs_float(name, arguments, _has_float(definition, name, keywords)):
            # The others are asked again, as this float may now reach them.
            return promoted_arguments(definition, arrays, {**keywords, name: real})
    return arguments


def _has_float(definition: Definition, name: str, keywords: Mapping[str, Any]) -> bool:
    """Whether a static value of the type `name` is given a float, or defaults to a fraction."""
    typed = (p for p in definition.signature.statics if p.element == model.Generic(name))
    found = ((keywords.get(p.name, p.default), p.name in keywords) for p in typed)
    return any(isinstance(x, float) and (is_given or not x.is_integer()) for x, is_given in found)


def instantiate(
    definition: Definition, arrays: Mapping[str, Any], keywords: Mapping[str, Any]
) -> Instance:
    signature, pending = definition.signature, promoted_arguments(definition, arrays, keywords)
    arguments: dict[str, model.Value] = {}
    for param in signature.template:
        value = pending[param.name]
        if isinstance(value, model.Expression):
            assert isinstance(param, model.ValueParam)
            value = definition.evaluate(value, param.element, arguments)
            value = values.static_value(signature.name, param.name, param.element, value)
        arguments[param.name] = value
    return definition.instance(arguments)
