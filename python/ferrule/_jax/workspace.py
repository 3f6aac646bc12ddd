"""The size of the workspace: an extra result that holds all the memory that a CUDA call needs.

`ferrule/cuda/buffers.h` cuts it into the same parts, and refuses one that is too small.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp

from ferrule._jax.call import Call, Shape
from ferrule._programs.instance import Room, dtype_of
from ferrule._signature import dtypes
from ferrule._signature.dims import evaluate
from ferrule._signature.model import ArrayParam, Kind, Role

_ALIGNMENT = 256
# Enough to fill a large GPU. Further invocations take turns with these threads' or blocks' Scratch.
_MAX_THREADS = 1 << 18
_MAX_BLOCKS = 1 << 12
# Fewer run at a time if their Scratch would pass twice the call's results, taken within these.
_MAX_SCRATCH_BYTES, _CEILING = 256 << 20, 2 << 30


def results(call: Call, batch: Shape, room: Room | None) -> list[jax.core.ShapedArray]:
    """The workspace, if the code needs one. No batch axis splits it."""
    size = _size(call, batch, room.idle if room else ())
    shape = (1,) * call.batch_rank + (size,)
    return [] if isinstance(size, int) and size == 0 else [jax.core.ShapedArray(shape, jnp.uint8)]


def _size(call: Call, batch: Shape, idle: tuple[str, ...]) -> Any:
    """In bytes. Lengths may be symbolic."""
    signature, sizes, least = call.instance.signature, call.named_sizes, jax.core.min_dim
    elements = {p: math.prod(call.result_shape(p, batch)) for p in call.results}
    total = sum(
        _round_up(4 * elements[p], _ALIGNMENT)
        for p in signature.results
        if p.role is Role.SUM and _width(p) < 4
    )
    is_kernel = signature.kind is Kind.KERNEL
    if is_kernel and any(p.element == dtypes.STRING for p in signature.statics):
        total += _round_up(len(call.statics), _ALIGNMENT)

    members = math.prod(batch)
    slot = sum(
        _round_up(
            math.prod((evaluate(dim, sizes) for dim in p.dims), start=_width(p))
            * (members if p.whole_batch else 1),
            16 if is_kernel else _ALIGNMENT,
        )
        for p in signature.arrays
        if p.role is Role.SCRATCH and p.name not in idle
    )
    if not is_kernel or (isinstance(slot, int) and slot == 0):
        return total + slot
    invocations = math.prod((evaluate(dim, sizes) for dim in signature.grid), start=members)
    workers = least(invocations, _MAX_BLOCKS if signature.has_team else _MAX_THREADS)
    written = sum(elements[p] * _width(p) for p in signature.results)
    limit = max(_MAX_SCRATCH_BYTES, min(2 * written if isinstance(written, int) else 0, _CEILING))
    # One slot is there in any case.
    return total + slot + least((workers - least(workers, 1)) * slot, limit)


def _width(array: ArrayParam) -> int:
    return int(jnp.dtype(dtype_of(array)).itemsize)


def _round_up(count: Any, unit: int) -> Any:
    return (count + unit - 1) // unit * unit
