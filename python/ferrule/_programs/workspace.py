"""The size of the workspace: an extra result that holds all the memory that a CUDA call needs.

`ferrule/cuda/buffers.h` cuts it into the same parts, and refuses one that is too small.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ferrule._programs.instance import dtype_of
from ferrule._signature import dtypes
from ferrule._signature.dims import evaluate
from ferrule._signature.model import ArrayParam, Kind, Role, Signature

_ALIGNMENT = 256
# Enough to fill a large GPU. Further invocations take turns with these threads' or blocks' Scratch.
_MAX_THREADS = 1 << 18
_MAX_BLOCKS = 1 << 12
# Fewer run at a time if their Scratch would pass twice the call's results, taken within these.
_MAX_SCRATCH_BYTES, _CEILING = 256 << 20, 2 << 30


def size(
    signature: Signature,
    sizes: Mapping[str, Any],
    batch: Sequence[Any],
    sum_sizes: Mapping[str, Any],
    statics: bytes,
    least: Callable[[Any, Any], Any],
) -> Any:
    """In bytes. Lengths may be symbolic, and `least` must then take those too."""
    total = sum(
        _round_up(4 * sum_sizes[p.name], _ALIGNMENT)
        for p in signature.results
        if p.role is Role.SUM and _width(p) < 4
    )
    is_kernel = signature.kind is Kind.KERNEL
    if is_kernel and any(p.element == dtypes.STRING for p in signature.statics):
        total += _round_up(len(statics), _ALIGNMENT)

    members = math.prod(batch)
    slot = sum(
        _round_up(
            math.prod((evaluate(dim, sizes) for dim in p.dims), start=_width(p))
            * (members if p.whole_batch else 1),
            16 if is_kernel else _ALIGNMENT,
        )
        for p in signature.arrays
        if p.role is Role.SCRATCH
    )
    if not is_kernel or (isinstance(slot, int) and slot == 0):
        return total + slot
    invocations = math.prod((evaluate(dim, sizes) for dim in signature.grid), start=members)
    workers = least(invocations, _MAX_BLOCKS if signature.has_team else _MAX_THREADS)
    results = sum(sum_sizes[p.name] * _width(p) for p in signature.results)
    limit = max(_MAX_SCRATCH_BYTES, min(2 * results if isinstance(results, int) else 0, _CEILING))
    # One slot is there in any case.
    return total + slot + least((workers - least(workers, 1)) * slot, limit)


def _width(array: ArrayParam) -> int:
    name = dtype_of(array)
    return 1 if name == "bool" else int(name.lstrip("abcdefghijklmnopqrstuvwxyz")) // 8


def _round_up(count: Any, unit: int) -> Any:
    return (count + unit - 1) // unit * unit
