"""Which tunings a bundle holds, not knowing its calls, and which of them serves a call best."""

import itertools
from collections.abc import Iterator, Sequence

from ferrule._programs.tuning import Tuning
from ferrule._runtime import Stride
from ferrule._signature.dims import names_in
from ferrule._signature.model import Kind, Role, Signature

Sizes = tuple[tuple[str, int], ...]


def for_common_calls(signature: Signature, sizes: Sequence[Sizes]) -> Iterator[Tuning]:
    """A loop along the batch vectorises far better if it knows which arrays its members share."""
    views = [p for p in signature.arguments if p.role is Role.IN and p.dims]
    if signature.kind is not Kind.KERNEL or signature.grid or signature.has_team or not views:
        return
    counts = range(len(views) + 1) if len(views) <= 2 else (0, len(views))
    names = {name for view in views for dim in view.dims for name in names_in(dim)}
    for each, count in itertools.product(sizes, counts):
        # Sharing nothing helps only where the distance between members is then a constant.
        if count == len(signature.arguments) or (count == 0 and not names <= dict(each).keys()):
            continue
        for shared in itertools.combinations(views, count):
            strides = (
                Stride.SHARED if p in shared or p.role in (Role.SUM, Role.SCRATCH) else Stride.DENSE
                for p in signature.arrays
            )
            yield Tuning(tuple(strides), each, large=True)


def misfit(built: Tuning, offered: Tuning) -> tuple[int, ...]:
    """Least for the fastest build. Each is right: the runtime cuts up a loop that does not fit."""
    pairs = list(zip(built.strides, offered.strides, strict=False))
    wrong = sum(has not in (Stride.ANY, wanted) for has, wanted in pairs)
    return wrong, -len(built.sizes), sum(has is not wanted for has, wanted in pairs)
