"""A linear map that is given as two functions: itself, and its transpose.

Its derivative along its linear inputs is the same map, so those need no rule at any order. JAX's
own `linear_call` cannot be transposed under `vmap`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
from jax.extend.core import Primitive, unmapped_aval
from jax.interpreters import ad, batching, mlir

from ferrule._jax.differentiation import is_zero
from ferrule._jax.effects import ordering
from ferrule._jax.sharding.types import conform

# From the fixed operands and the linear ones to the outputs.
Function = Callable[[Sequence[Any], Sequence[Any]], Sequence[Any]]

linear_p = Primitive("ferrule_linear")
linear_p.multiple_results = True


@dataclass(frozen=True, eq=False)
class LinearMap:
    """Neither function is traced before it is needed, so either may raise instead."""

    name: str
    forward: Function
    backward: Function
    inputs: tuple[Any, ...]  # The abstract values of the linear operands, which come last.
    outputs: tuple[Any, ...]
    effects: frozenset[Any] = frozenset()  # Those of `forward`.

    def __repr__(self) -> str:
        return self.name

    def __call__(self, fixed: Sequence[Any], linear: Sequence[Any]) -> list[Any]:
        return list(linear_p.bind(*fixed, *linear, map=self))

    def split(self, operands: Sequence[Any]) -> tuple[Sequence[Any], Sequence[Any]]:
        count = len(operands) - len(self.inputs)
        return operands[:count], operands[count:]


def zeros(aval: Any) -> Any:
    return ad.instantiate_zeros(ad.Zero(aval))


def _conformed(arrays: Sequence[Any], avals: Sequence[Any]) -> list[Any]:
    return [conform(array, aval) for array, aval in zip(arrays, avals, strict=True)]


def _evaluate(*operands: Any, map: LinearMap) -> list[Any]:
    return _conformed(map.forward(*map.split(operands)), map.outputs)


def of_some(function: Callable[..., Any], operands: Sequence[Any], chosen: Sequence[int]) -> Any:
    """`function` of the operands `chosen`, with the others as they are."""

    def of_chosen(*values: Any) -> Any:
        given = dict(zip(chosen, values, strict=True))
        return function(*(given.get(i, x) for i, x in enumerate(operands)))

    return of_chosen


def _as_written(map: LinearMap, primals: Sequence[Any], tangents: Sequence[Any]) -> Any:
    """The JVP of `map.forward`, along the operands that `tangents` starts with."""
    moving = [i for i, tangent in enumerate(tangents) if not is_zero(tangent)]
    at, along = [primals[i] for i in moving], [tangents[i] for i in moving]
    return jax.jvp(of_some(partial(_evaluate, map=map), primals, moving), at, along)


def _jvp(primals: Sequence[Any], tangents: Sequence[Any], *, map: LinearMap) -> Any:
    if map.effects:  # Running the map on tangents would repeat them.
        return _as_written(map, primals, tangents)
    fixed, linear = map.split(primals)
    fixed_tangents, linear_tangents = map.split(tangents)
    terms = []
    if not all(is_zero(tangent) for tangent in linear_tangents):
        terms.append(map(fixed, [ad.instantiate_zeros(tangent) for tangent in linear_tangents]))
    if not all(is_zero(tangent) for tangent in fixed_tangents):
        terms.append(_as_written(map, primals, fixed_tangents)[1])
    if not terms:
        return map(fixed, linear), [ad.Zero(aval) for aval in map.outputs]
    return map(fixed, linear), [sum(rest, first) for first, *rest in zip(*terms, strict=True)]


def _transpose(cotangents: Sequence[Any], *operands: Any, map: LinearMap) -> list[Any]:
    if all(is_zero(cotangent) for cotangent in cotangents):
        return [None] * len(operands)
    given = _conformed([ad.instantiate_zeros(each) for each in cotangents], map.outputs)
    fixed, _ = map.split(operands)
    asked = [i for i, x in enumerate(operands) if ad.is_undefined_primal(x)]
    if any(i < len(fixed) for i in asked):  # It may be linear in these too, by a rule of its own.
        forward = of_some(partial(_evaluate, map=map), operands, asked)
        other = jax.linear_transpose(forward, *(zeros(operands[i].aval) for i in asked))
        found = dict(zip(asked, other(given), strict=True))
    else:
        found = dict(enumerate(_apply_transposed(map, fixed, given), len(fixed)))
    return [found[i] if i in asked else None for i in range(len(operands))]


def _apply_transposed(map: LinearMap, fixed: Sequence[Any], given: Sequence[Any]) -> list[Any]:
    back = LinearMap(f"{map.name}.T", map.backward, map.forward, map.outputs, map.inputs)
    evaluate = partial(_evaluate, map=back)
    effects = frozenset(jax.make_jaxpr(evaluate)(*fixed, *given).effects)
    if effects <= map.effects:
        return replace(back, effects=effects)(fixed, given)
    # Any other effect is the rule's own, and may be of a kind that must stay in JAX's sight.
    return evaluate(*fixed, *given)


def _batch(axis: Any, operands: Sequence[Any], axes: Sequence[Any], *, map: LinearMap) -> Any:
    if all(each is None for each in axes) and not map.effects:
        return map(*map.split(operands)), [None] * len(map.outputs)
    moved = [
        x if each is None else batching.bdim_at_front(x, each, axis.size)
        for x, each in zip(operands, axes, strict=True)
    ]
    fixed, linear = map.split(moved)
    fixed_axes, linear_axes = map.split([None if each is None else 0 for each in axes])

    def forward(fixed: Sequence[Any], linear: Sequence[Any]) -> Any:
        mapped = jax.vmap(map.forward, (fixed_axes, linear_axes), axis_size=axis.size)
        return mapped(list(fixed), list(linear))

    def backward(fixed: Sequence[Any], cotangents: Sequence[Any]) -> Any:
        parts = jax.vmap(map.backward, (fixed_axes, 0))(list(fixed), list(cotangents))
        return [x if at == 0 else x.sum(0) for x, at in zip(parts, linear_axes, strict=True)]

    inputs = tuple(jax.typeof(x).to_tangent_aval() for x in linear)
    outputs = tuple(
        unmapped_aval(axis.size, 0, aval, axis.explicit_mesh_axis) for aval in map.outputs
    )
    mapped = LinearMap(map.name, forward, backward, inputs, outputs, map.effects)
    return mapped(fixed, linear), [0] * len(outputs)


def _lower(ctx: mlir.LoweringRuleContext, *operands: Any, map: LinearMap) -> Any:
    try:
        return mlir.lower_fun(_evaluate, multiple_results=True)(ctx, *operands, map=map)
    except KeyError as error:
        if error.args != (ordering.EFFECT,):
            raise
        # The map has no token for it: only a rule of the backward pass is traced in time.
        raise TypeError(
            f"{map.name}: forward mode would run an effect on tangents; give the op a jvp rule "
            "that has none, with with_derivatives(jvp=...)"
        ) from None


linear_p.def_impl(_evaluate)
linear_p.def_effectful_abstract_eval(lambda *operands, map: (list(map.outputs), map.effects))
ad.primitive_jvps[linear_p] = _jvp
ad.primitive_transposes[linear_p] = _transpose
batching.fancy_primitive_batchers[linear_p] = _batch
mlir.register_lowering(linear_p, _lower)
