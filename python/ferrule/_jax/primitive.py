"""The primitive, with its rules for shapes, eager calls and `vmap`."""

import dataclasses
from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir, xla

from ferrule._jax.call import Call
from ferrule._jax.effects import control_flow, guarantees, ordering, placement
from ferrule._jax.lowering import PLATFORMS, lower
from ferrule._jax.sharding import types
from ferrule._jax.whole_batch import spread_whole_batch
from ferrule._programs.instance import dtype_of
from ferrule._signature.model import Role

call_p = Primitive("ferrule")
call_p.multiple_results = True


def bind(call: Call, operands: Sequence[Any]) -> list[jax.Array]:
    results = call_p.bind(*types.align(call, spread_whole_batch(call, operands)), call=call)
    return types.restore(call, operands, results)


def _abstract_eval(*operands: jax.core.ShapedArray, call: Call) -> list[jax.core.ShapedArray]:
    batch = call.batch_shape([operand.shape for operand in operands])
    return [
        types.result_type(
            call, operands, call.result_shape(result, batch), jnp.dtype(dtype_of(result))
        )
        for result in call.results
    ]


def _mapped(call: Call) -> Call:
    sums = tuple(dataclasses.replace(form, kept=(True, *form.kept)) for form in call.sums)
    return dataclasses.replace(call, batch_rank=call.batch_rank + 1, sums=sums)


def _batch(
    operands: Sequence[jax.Array], axes: Sequence[int | None], *, call: Call
) -> tuple[list[jax.Array], list[int]]:
    """The mapped axis becomes the first batch axis, which every `Sum` keeps."""
    size = next(x.shape[axis] for x, axis in zip(operands, axes, strict=True) if axis is not None)
    moved = [
        batching.bdim_at_front(operand, axis, 1 if param.role is Role.IN else size)
        for param, operand, axis in zip(call.operands, operands, axes, strict=True)
    ]
    results = bind(_mapped(call), moved)
    return results, [0] * len(results)


def _with_effects(*operands: jax.core.ShapedArray, call: Call) -> tuple[Any, Any]:
    if call.is_effect:
        guarantees.require(call.name)
    return _abstract_eval(*operands, call=call), {ordering.EFFECT} if call.is_effect else set()


def _batch_any(
    axis: Any, operands: Sequence[jax.Array], axes: Sequence[int | None], *, call: Call
) -> tuple[Sequence[jax.Array], Sequence[int | None]]:
    if any(each is not None for each in axes):
        return _batch(operands, axes, call=call)
    once = partial(call_p.bind, call=call)
    # `jacfwd` maps over tangents alone, and expects one forward pass.
    if not call.is_effect or call.differentiated:
        return once(*operands), [None] * len(call.results)
    if not operands and not call.results:  # No buffer could tell the runtime how often to run.
        return control_flow.each_member(once, axis.size, operands, axes)
    if not operands:
        results = bind(dataclasses.replace(_mapped(call), batch=(axis.size, *call.batch)), [])
        return results, [0] * len(results)
    first = batching.bdim_at_front(operands[0], None, axis.size)
    return _batch([first, *operands[1:]], [0, *axes[1:]], call=call)


def _lower(platform: str, ctx: mlir.LoweringRuleContext, *operands: Any, call: Call) -> Any:
    if call.is_effect and (mesh := placement.automatic_mesh(call.name, ctx)) is not None:
        return placement.lower_on_first_device(ctx, mesh, partial(call_p.bind, call=call), operands)
    return lower(platform, ctx, *operands, call=call)


call_p.def_effectful_abstract_eval(_with_effects)
# Not a `jit` of `bind`, which recurses for ever under `disable_jit` and `debug_nans`.
call_p.def_impl(partial(xla.apply_primitive, call_p))
batching.fancy_primitive_batchers[call_p] = _batch_any
for _platform in PLATFORMS:
    mlir.register_lowering(call_p, partial(_lower, _platform), platform=_platform)
