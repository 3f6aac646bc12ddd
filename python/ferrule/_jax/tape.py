"""The room that an invocation of a derivative has on CUDA, where nothing can be allocated."""

import math
import os
import struct
from dataclasses import replace
from typing import Any

from ferrule._derivatives.definition import FormDefinition
from ferrule._derivatives.form import TAPE, Form
from ferrule._jax.call import Call, Shape
from ferrule._programs.instance import Instance, Room
from ferrule._signature.dims import evaluate
from ferrule._signature.model import Role

_LONGEST = 4 << 30
# For loops of unknown length, the invocations of a call share this, each within its limits.
_SHARED_BYTES = 128 << 20
_THREAD_BYTES = (4 << 10, 1 << 20)
_TEAM_BYTES = (512 << 10, 16 << 20)
_TEAM_FACTOR = 8
_USUAL_BYTES = 64 << 10


def sized(call: Call, batch: Shape, room: Room | None) -> Call:
    """With the length of its tape, if it has one: that depends on the code that was built."""
    of = call.instance.definition
    if not isinstance(of, FormDefinition) or not of.form.fixed_tape:
        return call
    words = _words(of.primal, of.form, room, call, math.prod(batch))
    return replace(call, sizes=tuple({**call.named_sizes, str(TAPE.dims[0]): words}.values()))


def _words(primal: Instance, form: Form, room: Room | None, call: Call, members: Any) -> int:
    """Of eight bytes. Code from a bundle of version 1 has no `room`."""
    signature = primal.signature
    factor = _TEAM_FACTOR if signature.has_team else 1
    points = math.prod(evaluate(dim, call.named_sizes) for dim in signature.grid)
    known = room and sum(
        term.bytes * math.prod(_value(name, call) for name in term.times.split())
        for term in room.tape
    )
    if not room or not isinstance(known, int):
        for_loops = (_chosen() or _USUAL_BYTES) * factor
        return (for_loops + _for_results(primal, form, call, points)) // 8
    known = min(known, _LONGEST)
    if chosen := _chosen():
        return (known + chosen * factor) // 8
    least, most = _TEAM_BYTES if signature.has_team else _THREAD_BYTES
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
        sizes = [math.prod(evaluate(dim, call.named_sizes) for dim in p.dims) for p in arrays]
        return 256 if all(isinstance(size, int) and size <= 4096 for size in sizes) else 1024
    slot = int(name[1:])
    if name.startswith("t"):
        return abs(struct.unpack_from("=q", call.statics, 8 * slot)[0])
    return evaluate(call.instance.extents.dims[slot], call.named_sizes)


def _for_results(primal: Instance, form: Form, call: Call, points: Any) -> int:
    total = 0
    for array in primal.signature.inexact:
        size = math.prod(evaluate(dim, call.named_sizes) for dim in array.dims)
        is_known = isinstance(size, int) and isinstance(points, int)
        if array.role in (Role.IN, Role.SUM) or not is_known:
            continue
        own = size if array.role is Role.SCRATCH else size // max(points, 1)
        width = (8 if form.wide else 4) * (2 if "complex" in str(array.element) else 1)
        # Its values, their adjoints, and the old values that two passes over it overwrite.
        total += 4 * own * width * 2**form.directions
    return total
