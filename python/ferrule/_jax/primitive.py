"""The primitive, with its rules for shapes, eager calls and `vmap`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import batching, xla

from ferrule._jax.call import Call
from ferrule._jax.effects import control_flow, guarantees, ordering
from ferrule._jax.sharding import types
from ferrule._programs.instance import dtype_of
from ferrule._signature.model import Role

call_p = Primitive("ferrule")
call_p.multiple_results = True


def bind(call: Call, operands: Sequence[Any]) -> list[jax.Array]:
    results = call_p.bind(*types.align(call, _spread_whole_batch(call, operands)), call=call)
    return types.restore(call, operands, results)


def _spread_whole_batch(call: Call, operands: Sequence[Any]) -> Sequence[Any]:
    """Broadcasts each `...` argument along the axes that the code takes at once.

    The code may hand the leading axis to a library, so it must be dense. The runtime walks the
    axes before those, along which an argument stays shared.
    """
    if not call.instance.signature.whole_batch:
        return operands
    shapes = [jnp.shape(operand) for operand in operands]
    batch = call.batch_shape(shapes)
    fixed = [s for p, s in zip(call.operands, shapes, strict=True) if not p.whole_batch]
    fixed += [call.result_shape(p, batch) for p in call.results if not p.whole_batch]
    first = call.batch_rank
    while first > 0 and all(shape[first - 1] == 1 for shape in fixed):
        first -= 1
    return [
        jnp.broadcast_to(operand, (*shape[:first], *batch[first:], *shape[call.batch_rank :]))
        if param.whole_batch and param.role is Role.IN
        else operand
        for param, operand, shape in zip(call.operands, operands, shapes, strict=True)
    ]


def _abstract_eval(*operands: jax.core.ShapedArray, call: Call) -> tuple[Any, Any]:
    if call.is_effect:
        guarantees.require(call.name)
    batch = call.batch_shape([operand.shape for operand in operands])
    results = [
        types.result_type(call, operands, call.result_shape(p, batch), jnp.dtype(dtype_of(p)))
        for p in call.results
    ]
    return results, {ordering.EFFECT} if call.is_effect else set()


def _batch(
    axis: Any, operands: Sequence[jax.Array], axes: Sequence[int | None], *, call: Call
) -> tuple[Sequence[jax.Array], Sequence[int | None]]:
    """The mapped axis becomes the first batch axis, which every `Sum` keeps."""
    if all(each is None for each in axes):
        once = partial(call_p.bind, call=call)
        # `jacfwd` maps over tangents alone, and expects one forward pass.
        if not call.is_effect or call.differentiated:
            return once(*operands), [None] * len(call.results)
        if operands:
            operands = [batching.bdim_at_front(operands[0], None, axis.size), *operands[1:]]
            axes = [0, *axes[1:]]
        elif call.results:
            call = replace(call, batch=(axis.size, *call.batch))
        else:  # No buffer could tell the runtime how often to run.
            return control_flow.each_member(once, axis.size, operands, axes)
    moved = [
        batching.bdim_at_front(operand, at, 1 if param.role is Role.IN else axis.size)
        for param, operand, at in zip(call.operands, operands, axes, strict=True)
    ]
    kept = tuple((True, *each) for each in call.kept)
    results = bind(replace(call, batch_rank=call.batch_rank + 1, kept=kept), moved)
    return results, [0] * len(results)


call_p.def_effectful_abstract_eval(_abstract_eval)
# Not a `jit` of `bind`, which recurses for ever under `disable_jit` and `debug_nans`.
call_p.def_impl(partial(xla.apply_primitive, call_p))
batching.fancy_primitive_batchers[call_p] = _batch
