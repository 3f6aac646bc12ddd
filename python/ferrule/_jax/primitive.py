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


def _batch(
    operands: Sequence[jax.Array], axes: Sequence[int | None], *, call: Call
) -> tuple[list[jax.Array], list[int]]:
    """The mapped axis becomes the first batch axis, which every `Sum` keeps."""
    size = next(x.shape[axis] for x, axis in zip(operands, axes, strict=True) if axis is not None)
    moved = [
        batching.bdim_at_front(operand, axis, 1 if param.role is Role.IN else size)
        for param, operand, axis in zip(call.operands, operands, axes, strict=True)
    ]
    sums = tuple(dataclasses.replace(form, kept=(True, *form.kept)) for form in call.sums)
    results = bind(dataclasses.replace(call, batch_rank=call.batch_rank + 1, sums=sums), moved)
    return results, [0] * len(results)


call_p.def_abstract_eval(_abstract_eval)
# Not a `jit` of `bind`, which recurses for ever under `disable_jit` and `debug_nans`.
call_p.def_impl(partial(xla.apply_primitive, call_p))
batching.primitive_batchers[call_p] = _batch
for _platform in PLATFORMS:
    mlir.register_lowering(call_p, partial(lower, _platform), platform=_platform)
