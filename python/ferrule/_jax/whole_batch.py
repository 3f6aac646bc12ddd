"""Prepares the operands of an op whose dims start with `...`."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp

from ferrule._jax.call import Call
from ferrule._signature.model import Role


def spread_whole_batch(call: Call, operands: Sequence[Any]) -> Sequence[Any]:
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
