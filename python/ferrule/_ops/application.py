"""Turns the arrays and keywords of a call into one use of the primitive. Runs while tracing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp

from ferrule._jax import differentiation, lowering  # noqa: F401 (they register rules)
from ferrule._jax.call import Call
from ferrule._jax.primitive import bind
from ferrule._native.adapters import filled
from ferrule._ops import collecting, promotion, shapes, values
from ferrule._ops.instantiation import instantiate, missing
from ferrule._programs import statics
from ferrule._programs.instance import Definition, Instance, concrete, dtype_of
from ferrule._rules.attachments import Attachment, bind_with
from ferrule._rules.calling import Site
from ferrule._signature import dtypes, model
from ferrule._signature.model import ArrayParam, Form, Role, Signature, StaticParam


@dataclass(frozen=True)
class Keywords:
    """The checked keywords of a call. As a static argument of `jit` it is compared by `key`."""

    values: Mapping[str, Any] = field(compare=False)
    key: Any


@dataclass(frozen=True)
class Ticket:
    """Names an object. Unlike its handle, JAX's caches may keep this."""

    number: int
    type: str
    library: str

    def checked(self, instance: Instance, param: StaticParam) -> int:
        wanted = filled(param.holds, instance.arguments)
        if (self.type, self.library) != (wanted, instance.definition.library):
            other = self.type if self.type != wanted else "one from another source or options"
            raise TypeError(
                f"{instance.signature.name}: {model.python_name(param.name)} must be a "
                f"{dtypes.shown(wanted)} that this library made, got {dtypes.shown(other)}"
            )
        return self.number


def _static_values(instance: Instance, keywords: Mapping[str, Any]) -> dict[str, Any]:
    found = {}
    for param in instance.signature.statics:
        value, element = keywords.get(param.name, param.default), dtype_of(param)
        if param.holds:
            found[param.name] = value
            continue
        if isinstance(value, model.Expression):
            value = instance.definition.evaluate(value, element, instance.arguments)
        elif param.name not in keywords and "int" in element and isinstance(value, float):
            value = int(value)  # The default of a `T`, converted as C++ would.
        elif param.name not in keywords and element == "bool":
            value = bool(value)
        found[param.name] = values.static_value(instance.signature.name, param.name, element, value)
    return found


def _site(call: Call, static: Mapping[str, model.Value], batch: tuple[Any, ...]) -> Site:
    decode = call.instance.definition.decode_static
    keywords = {name: decode(value) for name, value in static.items()} | call.named_sizes
    for name, value in call.instance.arguments.items():
        keywords[name] = (
            jnp.dtype(str(value)) if name in call.instance.definition.signature.types else value
        )
    return Site(batch, {model.python_name(name): value for name, value in keywords.items()})


def _with_batch_axes(param: ArrayParam, array: jax.Array, batch: tuple[Any, ...]) -> jax.Array:
    rank = len(batch) + len(param.dims)
    if param.role is Role.INOUT:
        return jnp.broadcast_to(array, batch + array.shape[array.ndim - len(param.dims) :])
    return jax.lax.expand_dims(array, range(rank - array.ndim))


def _sizes_given(
    declared: Signature, arrays: Mapping[str, Any], keywords: Mapping[str, Any]
) -> dict[str, Any]:
    """The dims that keywords fix. Each other must be an axis of an array that was passed."""
    axes = {dim for p in declared.arrays if p.name in arrays for dim in p.dims}
    absent = [p for p in declared.arrays if p.optional and p.name not in arrays]
    present = replace(declared, params=tuple(p for p in declared.params if p not in absent))
    for name in present.free_dims:
        if name not in keywords and name not in axes:
            sums = (p for p in declared.results if p.role is Role.SUM and p.form is not Form.LIST)
            others = [p.name for p in sums if name in p.dims]
            also = (
                f", or pass {model.python_name(others[0])}= to add into an array" if others else ""
            )
            raise missing(declared.name, name, f"the length of a dim that no argument fixes{also}")
    named = (name for name in present.dim_names if name in keywords)
    return {name: values.size_value(declared.name, name, keywords[name]) for name in named}


def _packed(instance: Instance, static: Mapping[str, Any]) -> bytes:
    numbers = []
    for param in instance.signature.statics:
        value = static[param.name]
        if isinstance(value, Ticket):
            value = value.checked(instance, param)
        numbers.append(dict(param.choices)[value] if param.choices else value)
    return statics.pack(numbers)


def apply(
    definition: Definition,
    passed: Mapping[str, jax.Array],
    keywords: Mapping[str, Any],
    rules: Sequence[Attachment] = (),
) -> dict[str, jax.Array]:
    declared, op, arrays = definition.signature, definition.signature.name, dict(passed)
    present = [p for p in declared.arrays if p.name in arrays]
    arrays |= {
        p.name: promotion.key_words(op, p.name, arrays[p.name])
        for p in present
        if p.form is Form.KEY
    }
    instance = instantiate(definition, arrays, keywords)
    for name in instance.arguments.keys() & keywords.keys():
        promotion.check_chosen(declared, name, keywords[name], arrays)
    static = _static_values(instance, keywords)
    given = _sizes_given(declared, arrays, {**keywords, **static})
    sizes, batch = shapes.match(instance.signature, arrays, given)
    promotion.check_results(instance.signature)
    if declared.makes and batch:
        raise ValueError(f"{op}: makes one object, so it takes no batch axes, but got {batch}")
    for param in present:
        typed = replace(param, element=concrete(param.element, instance.arguments))
        arrays[param.name] = promotion.convert(op, param, typed, arrays[param.name])

    def run(arrays: Mapping[str, jax.Array], again: bool = False) -> dict[str, jax.Array]:
        """An argument that is left out is zeros."""
        own = definition.instance({**instance.arguments, model.AGAIN: True}) if again else instance
        results, rank = own.signature.results, len(batch)
        kept = ((False,) * rank,) * len(results)
        started = tuple(p.name for p in results if p.role is Role.SUM and p.name in arrays)
        lengths = tuple(sizes[name] for name in own.signature.dim_names)
        call = Call(own, _packed(own, static), lengths, rank, kept, started)
        operands = [
            _with_batch_axes(p, arrays[p.name] if p.name in arrays else _zeros(p, call), batch)
            for p in call.operands
        ]
        found = (
            bind_with(rules, _site(call, static, batch), call, operands)
            if rules
            else bind(call, operands)
        )
        return {
            param.name: jax.lax.squeeze(result, range(rank)) if param.role is Role.SUM else result
            for param, result in zip(results, found, strict=True)
        }

    return collecting.results(instance, run, arrays)


def _zeros(param: ArrayParam, call: Call) -> jax.Array:
    return jnp.zeros(call.lengths(param.dims), jax.dtypes.canonicalize_dtype(dtype_of(param)))
