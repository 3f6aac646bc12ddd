"""Turns the arrays and keywords of a call into one use of the primitive. Runs while tracing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp

from ferrule._jax import kernel_derivatives  # noqa: F401 (it registers rules)
from ferrule._jax.call import Call, SumForm
from ferrule._jax.primitive import bind
from ferrule._ops import promotion, shapes, values
from ferrule._programs import statics
from ferrule._programs.instance import Definition, Instance, Pending, concrete, dtype_of
from ferrule._rules.attachments import Attachment, bind_with
from ferrule._rules.calling import Site
from ferrule._signature import dtypes
from ferrule._signature.model import (
    ArrayParam,
    Expression,
    Generic,
    Role,
    TypeParam,
    Value,
    ValueParam,
    python_name,
)


@dataclass(frozen=True)
class Keywords:
    """The checked keywords of a call. As a static argument of `jit` it is compared by `key`."""

    values: Mapping[str, Any] = field(compare=False)
    key: Any


def _missing(op: str, name: str, what: str) -> TypeError:
    return TypeError(f"{op}: missing the keyword {python_name(name)}, {what}")


def type_argument(
    definition: Definition,
    param: TypeParam,
    arrays: Mapping[str, Any],
    keywords: Mapping[str, Any],
    earlier: Pending,
) -> str:
    signature = definition.signature
    dtype: str | None = keywords.get(param.name)
    if dtype is None:
        dtype = promotion.promote(signature, param.name, arrays)
    if dtype is None and param.default is not None:
        dtype = concrete(param.default, earlier)
    if dtype is None:
        raise _missing(signature.name, param.name, f"a dtype such as {param.name}=jnp.float32")
    if promotion.is_part_of_complex(signature, param.name) and dtype not in dtypes.COMPLEX_OF:
        raise TypeError(
            f"{signature.name}: {param.name} must be float32 or float64, as the op uses "
            f"Complex<{param.name}>, got {dtype}"
        )
    return dtype


def _value_argument(
    definition: Definition,
    param: ValueParam,
    arrays: Mapping[str, Any],
    keywords: Mapping[str, Any],
) -> Value | Expression:
    value = keywords.get(param.name)
    for array in definition.signature.arrays:
        if value is None and param.name in array.dims and array.name in arrays:
            axis = array.dims.index(param.name) - len(array.dims)
            # With too few axes any value will do: matching the shapes then names the fault.
            shape = arrays[array.name].shape
            value = shape[axis] if -axis <= len(shape) else 0
    if value is None:
        value = param.default
    if isinstance(value, Expression):
        return value
    return values.static_value(definition.signature.name, param.name, param.element, value)


def promoted_arguments(
    definition: Definition, arrays: Mapping[str, Any], keywords: Mapping[str, Any]
) -> Pending:
    """The template arguments, with a float for each integer type that would lose a fraction."""
    signature = definition.signature
    arguments: dict[str, Value | Expression] = {}
    for param in signature.template:
        arguments[param.name] = (
            type_argument(definition, param, arrays, keywords, arguments)
            if isinstance(param, TypeParam)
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
    for param in definition.signature.statics:
        value = keywords.get(param.name, param.default)
        is_float = param.element == Generic(name) and isinstance(value, float)
        if is_float and (param.name in keywords or not value.is_integer()):
            return True
    return False


def instantiate(
    definition: Definition, arrays: Mapping[str, Any], keywords: Mapping[str, Any]
) -> Instance:
    signature, pending = definition.signature, promoted_arguments(definition, arrays, keywords)
    arguments: dict[str, Value] = {}
    for param in signature.template:
        value = pending[param.name]
        if isinstance(value, Expression):
            assert isinstance(param, ValueParam)
            value = definition.evaluate(value, param.element, arguments)
            value = values.static_value(signature.name, param.name, param.element, value)
        arguments[param.name] = value
    return definition.instance(arguments)


def _static_values(instance: Instance, keywords: Mapping[str, Any]) -> dict[str, Value]:
    found = {}
    for param in instance.signature.statics:
        value, element = keywords.get(param.name, param.default), dtype_of(param)
        if isinstance(value, Expression):
            value = instance.definition.evaluate(value, element, instance.arguments)
        elif param.name not in keywords and "int" in element and isinstance(value, float):
            value = int(value)  # The default of a `T`, converted as C++ would.
        elif param.name not in keywords and element == "bool":
            value = bool(value)
        found[param.name] = values.static_value(instance.signature.name, param.name, element, value)
    return found


def _site(call: Call, static: Mapping[str, Value], batch: tuple[Any, ...]) -> Site:
    decode = call.instance.definition.decode_static
    keywords = {name: decode(value) for name, value in static.items()} | call.named_sizes
    for name, value in call.instance.arguments.items():
        keywords[name] = jnp.dtype(value) if isinstance(value, str) else value
    return Site(batch, {python_name(name): value for name, value in keywords.items()})


def _with_batch_axes(param: ArrayParam, array: jax.Array, batch: tuple[Any, ...]) -> jax.Array:
    rank = len(batch) + len(param.dims)
    if param.role is Role.INOUT:
        return jnp.broadcast_to(array, batch + array.shape[array.ndim - len(param.dims) :])
    return jax.lax.expand_dims(array, range(rank - array.ndim))


def apply(
    definition: Definition,
    arrays: Mapping[str, jax.Array],
    keywords: Mapping[str, Any],
    rules: Sequence[Attachment] = (),
) -> list[jax.Array]:
    declared = {p.name: p for p in definition.signature.arrays}
    instance = instantiate(definition, arrays, keywords)
    signature = instance.signature
    op = signature.name
    for name in instance.arguments.keys() & keywords.keys():
        promotion.check_chosen(definition.signature, name, keywords[name], arrays)
    for name in signature.free_dims:
        if name not in keywords and not any(name in declared[array].dims for array in arrays):
            others = [p.name for p in signature.results if p.role is Role.SUM and name in p.dims]
            also = f", or pass {python_name(others[0])}= to add into an array" if others else ""
            raise _missing(op, name, f"the length of a dim that no argument fixes{also}")
    given = {name: keywords[name] for name in signature.free_dims if name in keywords}
    sizes, batch = shapes.match(signature, arrays, given)
    promotion.check_results(signature)

    rank = len(batch)
    sums = tuple(
        SumForm(p.name, p.name in arrays, (False,) * rank)
        for p in signature.results
        if p.role is Role.SUM
    )
    static = _static_values(instance, keywords)
    call = Call(instance, statics.pack(list(static.values())), tuple(sizes.values()), rank, sums)
    operands = [
        _with_batch_axes(p, promotion.convert(op, declared[p.name], p, arrays[p.name]), batch)
        for p in call.operands
    ]
    if rules:
        results = bind_with(rules, _site(call, static, batch), call, operands)
    else:
        results = bind(call, operands)
    return [
        jax.lax.squeeze(result, range(rank)) if param.role is Role.SUM else result
        for param, result in zip(call.results, results, strict=True)
    ]
