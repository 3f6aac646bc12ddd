"""What a build may assume about a call, beyond its types.

Small calls of any shape share one build. A large call is worth a build that knows which arguments
its members share and how long its short axes are: the compiler then hoists, unrolls and vectorises
much more. The runtime checks every assumption, so a tuning decides speed alone.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ferrule._runtime import Stride
from ferrule._signature.dims import evaluate
from ferrule._signature.model import ArrayParam, Kind, Role, Signature

_LARGE_WORK = 1 << 17
_PACKED_WORK = 1 << 20  # A CUDA thread may run several elementwise invocations, if there are many.
_SHORT_AXIS = 64
_LONG_RUN = 32


@dataclass(frozen=True)
class Tuning:
    strides: tuple[Stride, ...]  # For each array parameter.
    sizes: tuple[tuple[str, int], ...] = ()  # The dim names that are constants.
    large: bool = False  # Worth a slow build, even if general.
    single: bool = False  # On CUDA, the batch has one member.

    def describe(self) -> dict[str, Any]:
        strides = "".join(s.name[0] for s in self.strides)
        fields = {"strides": strides, "sizes": dict(self.sizes), "large": self.large}
        return fields | ({"single": True} if self.single else {})

    @staticmethod
    def from_description(fields: Mapping[str, Any]) -> "Tuning":
        letters = {stride.name[0]: stride for stride in Stride}
        sizes = tuple((str(name), int(size)) for name, size in fields["sizes"].items())
        strides = tuple(letters[letter] for letter in fields["strides"])
        return Tuning(strides, sizes, bool(fields.get("large")), bool(fields.get("single")))


def general(signature: Signature, platform: str = "cpu") -> Tuning:
    """The tuning that suits every call."""
    if platform != "cpu" and signature.kind is Kind.KERNEL:  # Nothing is staged there.
        return Tuning((Stride.ANY,) * len(signature.arrays))
    return Tuning(tuple(_general_stride(signature, array) for array in signature.arrays))


def _general_stride(signature: Signature, array: ArrayParam) -> Stride:
    if signature.whole_batch:  # The runtime then cuts the batch wherever another array changes.
        return Stride.DENSE if array.whole_batch else Stride.SHARED
    if array.role is Role.SCRATCH:
        return Stride.SHARED
    if array.role in (Role.OUT, Role.INOUT):
        return Stride.DENSE
    # The runtime stages these where they broadcast.
    staged = array.role is Role.IN and not array.dims and not signature.grid
    return Stride.DENSE if staged and signature.kind is Kind.KERNEL else Stride.ANY


def choose(
    signature: Signature,
    sizes: Mapping[str, Any],
    batch: Sequence[Any],
    batches: Mapping[str, Sequence[Any]],
) -> Tuning:
    """The tuning for a CPU call, given the batch shape of each array that has a buffer."""
    if signature.kind is not Kind.KERNEL or _work(signature, sizes, batch) < _LARGE_WORK:
        return general(signature)
    short = tuple((name, size) for name, size in sizes.items() if size <= _SHORT_AXIS)
    if signature.grid or math.prod(batch) == 1:  # The inner loop is not along the batch.
        return Tuning(general(signature).strides, short, large=True)
    return Tuning(_inner_strides(signature, batch, batches), short, large=True)


def choose_for_cuda(
    signature: Signature,
    sizes: Mapping[str, Any],
    batch: Sequence[Any],
    batches: Mapping[str, Sequence[Any]],
) -> Tuning:
    """As `choose`. On CUDA a stride holds along the whole batch.

    A large call fixes all its dims, from which the compiler chooses the threads of an invocation.
    """
    is_elementwise = not signature.grid and not any(
        p.dims for p in signature.arguments + signature.results
    )
    least = _PACKED_WORK if is_elementwise else _LARGE_WORK
    if signature.kind is not Kind.KERNEL or _work(signature, sizes, batch) < least:
        return general(signature, "cuda")
    known = {math.prod(batch): Stride.DENSE, 1: Stride.SHARED}
    members = (math.prod(batches.get(p.name, ())) for p in signature.arrays)
    strides = tuple(known.get(count, Stride.ANY) for count in members)
    # The length of a tape is not known until its code is.
    fixed = tuple((name, size) for name, size in sizes.items() if not name.startswith("."))
    return Tuning(strides, fixed, large=True, single=math.prod(batch) == 1)


def _work(signature: Signature, sizes: Mapping[str, Any], batch: Sequence[Any]) -> int:
    """Zero if symbolic. A point of a grid is taken to visit one axis, and a member one array."""
    if not all(isinstance(size, int) for size in (*sizes.values(), *batch)):
        return 0
    shapes = [[evaluate(d, sizes) for d in p.dims] for p in signature.arrays]
    invocations = math.prod(batch) * math.prod(evaluate(dim, sizes) for dim in signature.grid)
    if signature.grid:
        return int(invocations * max(itertools.chain([1], *shapes)))
    visited = (s for s, p in zip(shapes, signature.arrays, strict=True) if p.role is not Role.SUM)
    return int(invocations * max(map(math.prod, visited), default=1))


def _inner_strides(
    signature: Signature, batch: Sequence[int], batches: Mapping[str, Sequence[int]]
) -> tuple[Stride, ...]:
    def sharers(axis: int) -> set[str]:
        return {name for name, shape in batches.items() if shape[axis] == 1}

    axes = [axis for axis in reversed(range(len(batch))) if batch[axis] != 1]
    shared = sharers(axes[0])
    run = math.prod(batch[a] for a in itertools.takewhile(lambda a: sharers(a) == shared, axes))

    def stride(array: ArrayParam) -> Stride:
        if array.role is Role.SCRATCH:
            return Stride.SHARED
        if array.name not in shared:
            return Stride.DENSE
        # Staging a scalar that changes every few members beats stopping the loop there.
        varies = math.prod(batches[array.name]) > 1
        staged = array.role is Role.IN and not array.dims and varies and run < _LONG_RUN
        return Stride.DENSE if staged else Stride.SHARED

    return tuple(map(stride, signature.arrays))
