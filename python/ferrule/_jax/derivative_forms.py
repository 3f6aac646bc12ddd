"""Lowers a kernel's derivative: picks the form to build, and fits the operands to it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax.numpy as jnp

from ferrule._derivatives.definition import definition_of
from ferrule._derivatives.derivative import Derivative
from ferrule._derivatives.form import TAPE, Form, general
from ferrule._jax.call import Call, Kept, Shape
from ferrule._jax.primitive import bind
from ferrule._native.request import COTANGENT, GRADIENT
from ferrule._programs.instance import dtype_of
from ferrule._signature.model import ArrayParam, Role

Arrays = Mapping[str, Any]


@dataclass(frozen=True)
class Operands:
    """Those of a `Derivative`, each by the name of the kernel's parameter."""

    arguments: Arrays
    directions: tuple[Arrays, ...]
    cotangents: Arrays
    later: int = 0  # As in `Terms`.

    @property
    def groups(self) -> tuple[Arrays, ...]:
        return (self.arguments, *self.directions, self.cotangents)


def split(definition: Derivative, operands: Sequence[Any]) -> Operands:
    terms, rest = definition.terms, iter(operands)
    arguments = {p.name: next(rest) for p in definition.primal.signature.arguments}
    directions = tuple({name: next(rest) for name in names} for names in terms.directions)
    cotangents = dict(zip(terms.results, rest, strict=False))
    return Operands(arguments, directions, cotangents, terms.later)


def kept_by_output(definition: Derivative, call: Call) -> dict[str, Kept]:
    return dict(zip(definition.terms.outputs, call.kept, strict=True))


def fit(array: Any, shape: Shape) -> Any:
    """Sums and broadcasts batch axes, where `vmap` gave one to only some of the operands."""
    axes = [axis for axis, length in enumerate(shape) if length == 1 and array.shape[axis] != 1]
    return jnp.broadcast_to(array.sum(axes, keepdims=True) if axes else array, shape)


def expand(definition: Derivative, call: Call, platform: str, *flat: Any) -> list[Any]:
    """A JAX function of the operands that stands for the call, which has no code of its own."""
    operands, kept = split(definition, flat), kept_by_output(definition, call)
    batch = call.batch_shape([array.shape for array in flat])
    form = _choose(definition, call, platform, batch)
    instance = definition_of(definition.primal, form).instance({})
    signature = instance.signature

    sizes = {**call.named_sizes, str(TAPE.dims[0]): 0}  # Lowering sizes the tape.
    unasked = (False,) * len(batch)  # The form may compute a result that nobody asked for.
    axes = [kept.get(p.name.removesuffix(GRADIENT), unasked) for p in signature.results]
    ordered = tuple(sizes[name] for name in signature.dim_names)
    inner = Call(instance, call.statics, ordered, call.batch_rank, tuple(axes))
    active = form.active(definition.primal)
    given = [
        _operand(p, p.name in active, operands, inner.lengths(p.dims), batch)
        for p in inner.operands
    ]
    found = dict(zip((p.name for p in inner.results), bind(inner, given), strict=True))

    results = []
    for name, param in zip(kept, call.results, strict=True):
        if form.reverse:
            result = found[name + GRADIENT]
            if name + COTANGENT in found and not form.directions:
                result += fit(found[name + COTANGENT], result.shape)
            result = jnp.conj(result)
        else:
            result = found[name] if param.role is Role.SUM else found[name][..., -1]
        results.append(result.astype(dtype_of(param)))
    return results


def _choose(definition: Derivative, call: Call, platform: str, batch: Shape) -> Form:
    primal, terms = definition.primal, definition.terms
    form = general(primal, platform, reverse=terms.gradients is not None)
    form = replace(form, directions=len(terms.directions), later=terms.later)
    moving = {name for names in (*terms.directions, terms.gradients or ()) for name in names}
    if primal.definition.bundle_version:
        if missing := (moving | set(terms.results)) & set(form.constant):
            raise TypeError(
                f"{primal.signature.name}: its bundle has no derivative that involves "
                f"{min(missing)}; rebuild the bundle with this version of Ferrule"
            )
        return form
    owned = tuple(
        name
        for name, kept in (kept_by_output(definition, call) if form.reverse else {}).items()
        if not primal.signature.grid and all(k or n == 1 for k, n in zip(kept, batch, strict=True))
    )
    inputs = [p for p in primal.signature.inexact if p.role is Role.IN]
    return replace(
        form,
        summed=tuple(name for name in terms.gradients or () if name not in owned),
        owned=owned,
        constant=tuple(p.name for p in inputs if p.name not in moving),
        wide=terms.x64 and (form.wide or any(p.is_wide() for p in inputs)),
        short=platform != "cpu" and form.reverse and not form.directions,
    )


def _operand(
    param: ArrayParam, is_active: bool, operands: Operands, dims: Shape, batch: Shape
) -> Any:
    if (name := param.name) in operands.arguments:  # A struct may have a field named `cotangent`.
        array = _jets(name, operands, dtype_of(param)) if is_active else operands.arguments[name]
    elif (name := name.removesuffix(COTANGENT)) in operands.cotangents:
        # The code takes a complex number as a pair of reals. JAX pairs cotangents otherwise.
        array = jnp.conj(operands.cotangents[name]).astype(dtype_of(param))
    else:
        array = jnp.zeros((1,) * len(batch) + dims, dtype_of(param))
    return jnp.broadcast_to(array, batch + dims) if param.role is Role.INOUT else array


def _jets(name: str, operands: Operands, dtype: str) -> Any:
    value = operands.arguments[name]
    if not operands.directions:
        return value.astype(dtype)
    parts = [value] + [jnp.zeros_like(value)] * (2 ** len(operands.directions) - 1)
    for number, direction in enumerate(operands.directions):
        parts[1 << number] = direction.get(name, parts[1 << number])
    return jnp.stack(jnp.broadcast_arrays(*parts), axis=-1).astype(dtype)
