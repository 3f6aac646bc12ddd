"""The size of the workspace: an extra result that holds all the memory that a CUDA call needs.

`ferrule/cuda/buffers.h` cuts it into the same parts, and refuses one that is too small. One part
is the tapes of a derivative, as nothing can be allocated in a kernel.
"""

import math
import os
import struct
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp

from ferrule._derivatives.definition import FormDefinition
from ferrule._derivatives.form import TAPE
from ferrule._jax.call import Call, Shape
from ferrule._programs.instance import Instance, Room, dtype_of
from ferrule._signature import dtypes
from ferrule._signature.dims import evaluate
from ferrule._signature.model import ArrayParam, Kind, Role

_ALIGNMENT = 256
# Enough to fill a large GPU. Further invocations take turns with these threads' or blocks' Scratch.
_MAX_THREADS = 1 << 18
_MAX_BLOCKS = 1 << 12
# Fewer run at a time if their Scratch would pass twice the call's results, taken within these.
_MAX_SCRATCH_BYTES, _CEILING = 256 << 20, 2 << 30
_LONGEST_TAPE = 4 << 30
# For loops of unknown length, the invocations of a call share this, each within its limits.
_SHARED_BYTES = 128 << 20
_THREAD_BYTES = (4 << 10, 1 << 20)
_TEAM_BYTES = (512 << 10, 16 << 20)
_TEAM_FACTOR = 8
_USUAL_BYTES = 64 << 10


def results(call: Call, batch: Shape, room: Room | None) -> list[jax.core.ShapedArray]:
    """The workspace, if the code needs one. No batch axis splits it."""
    size = _size(call, batch, room.idle if room else ())
    size += _ALIGNMENT if room and room.scatters else 0
    shape = (1,) * call.batch_rank + (size,)
    return [] if isinstance(size, int) and size == 0 else [jax.core.ShapedArray(shape, jnp.uint8)]


def _size(call: Call, batch: Shape, idle: tuple[str, ...]) -> Any:
    """In bytes. Lengths may be symbolic."""
    signature, least = call.instance.signature, jax.core.min_dim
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
            math.prod(call.lengths(p.dims), start=_width(p)) * (members if p.whole_batch else 1),
            16 if is_kernel else _ALIGNMENT,
        )
        for p in signature.arrays
        if p.role is Role.SCRATCH and p.name not in idle
    )
    if not is_kernel or (isinstance(slot, int) and slot == 0):
        return total + slot
    invocations = math.prod(call.lengths(signature.grid), start=members)
    workers = least(invocations, _MAX_BLOCKS if signature.has_team else _MAX_THREADS)
    written = sum(elements[p] * _width(p) for p in signature.results)
    limit = max(_MAX_SCRATCH_BYTES, min(2 * written if isinstance(written, int) else 0, _CEILING))
    # One slot is there in any case.
    return total + slot + least((workers - least(workers, 1)) * slot, limit)


def _width(array: ArrayParam) -> int:
    return int(jnp.dtype(dtype_of(array)).itemsize)


def _round_up(count: Any, unit: int) -> Any:
    return (count + unit - 1) // unit * unit


def with_tape(call: Call, batch: Shape, room: Room | None) -> Call:
    """With the length of its tape, if it has one: that depends on the code that was built."""
    of = call.instance.definition
    if not room or not isinstance(of, FormDefinition) or not of.form.fixed_tape:
        return call
    words = _words(of.primal, room, call, math.prod(batch))
    return replace(call, sizes=tuple({**call.named_sizes, str(TAPE.dims[0]): words}.values()))


def _words(primal: Instance, room: Room, call: Call, members: Any) -> int:
    """Of eight bytes."""
    factor = _TEAM_FACTOR if primal.signature.has_team else 1
    points = math.prod(call.lengths(primal.signature.grid))
    terms = [
        term.bytes * math.prod(_value(name, call) for name in term.times.split())
        for term in room.tape
    ]
    known = min(sum(each for each in terms if isinstance(each, int)), _LONGEST_TAPE)
    is_symbolic = not all(isinstance(each, int) for each in terms)
    if (chosen := _chosen()) or is_symbolic:
        return (known + (chosen or _USUAL_BYTES) * factor) // 8
    least, most = _TEAM_BYTES if primal.signature.has_team else _THREAD_BYTES
    invocations = members * points
    share = _SHARED_BYTES // max(invocations, 1) if isinstance(invocations, int) else _USUAL_BYTES
    return (known + room.is_open * min(max(share, least), most) + 7) // 8


def _chosen() -> int:
    text = os.environ.get("FERRULE_TAPE_BYTES", "")
    if text and not (text.isascii() and text.isdigit() and 64 <= int(text) <= 1 << 40):
        raise ValueError(f"FERRULE_TAPE_BYTES must be a number from 64 to 2**40, got {text!r}")
    return int(text or 0)


def _value(name: str, call: Call) -> Any:
    if name == "g":  # At least what `ferrule/cuda/team_size.h` gives.
        arrays = call.instance.signature.arrays
        sizes = [math.prod(call.lengths(p.dims)) for p in arrays]
        return 256 if all(isinstance(size, int) and size <= 4096 for size in sizes) else 1024
    slot = int(name[1:])
    if name.startswith("t"):
        return abs(struct.unpack_from("=q", call.statics, 8 * slot)[0])
    return evaluate(call.instance.extents.dims[slot], call.named_sizes)
