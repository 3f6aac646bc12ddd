"""Numbers the dims expressions of an op, as the runtime and the glue both refer to them."""

from collections.abc import Iterable, Mapping
from itertools import chain

from ferrule._signature.dims import Binary, Dim, parts_of
from ferrule._signature.model import Signature


class ExtentTable:
    """The names come first. Equal expressions share a slot, so the compiler sees them as equal."""

    def __init__(self, signature: Signature) -> None:
        dims = chain(signature.dim_names, signature.grid, *(p.dims for p in signature.arrays))
        self.dims = list(dict.fromkeys(part for dim in dims for part in parts_of(dim)))

    def __len__(self) -> int:
        return len(self.dims)

    def slots(self, dims: Iterable[Dim]) -> list[int]:
        return list(map(self.dims.index, dims))

    def nodes(self, fixed: Mapping[str, int]) -> list[tuple[str, str, int, int]]:
        """Each slot as an `ExtentSpec` of `src/runtime/program.h`."""
        return [self._node(dim, fixed) for dim in self.dims]

    def _node(self, dim: Dim, fixed: Mapping[str, int]) -> tuple[str, str, int, int]:
        if isinstance(dim, Binary):
            return str(dim), dim.operator, self.dims.index(dim.left), self.dims.index(dim.right)
        if isinstance(dim, str):
            return dim, "n", fixed.get(dim, -1), 0
        return str(dim), "c", dim, 0
