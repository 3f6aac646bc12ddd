"""Chooses how a call's batch is cut among devices, from the shardings that XLA proposes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ferrule._jax.compat import HloSharding, OpSharding

Shape = Sequence[int]


def _coordinates(sharding: Any, rank: int) -> np.ndarray[Any, Any] | None:
    """For each axis, the number of the tile that each device holds. None if it is not tiled."""
    if not sharding.is_tiled():
        return None
    grid = sharding.tile_assignment_dimensions()
    places = np.argsort(sharding.tile_assignment_devices())
    return np.array(np.unravel_index(places, grid))[:rank]


@dataclass(frozen=True)
class Tiling:
    """For each batch axis that is cut, the number of the tile that each device holds."""

    axes: dict[int, np.ndarray[Any, Any]]

    @staticmethod
    def choose(batch_rank: int, proposals: Sequence[tuple[Shape, Any]]) -> "Tiling":
        """Takes each axis from the first buffer that cuts it evenly, and crosswise to the others.

        XLA pads an uneven cut with arbitrary values. A kernel would index with those, or add them
        to a `Sum`, so such an axis is gathered.
        """
        tiling = Tiling({})
        for shape, sharding in proposals:
            coordinates = _coordinates(sharding, min(batch_rank, len(shape)))
            for axis, tiles in enumerate(() if coordinates is None else coordinates):
                count = tiles.max() + 1
                if axis not in tiling.axes and count > 1 and shape[axis] % count == 0:
                    wider = Tiling(dict(sorted({**tiling.axes, axis: tiles}.items())))
                    tiling = wider if wider.is_even() else tiling
        return tiling

    def is_even(self) -> bool:
        holders = np.bincount(self.tile_numbers(), minlength=math.prod(self.counts().values()))
        return bool(holders.min() == holders.max())

    def tile_numbers(self) -> np.ndarray[Any, Any]:
        numbers = np.ravel_multi_index(tuple(self.axes.values()), tuple(self.counts().values()))
        return np.asarray(numbers)

    def counts(self) -> dict[int, int]:
        return {axis: int(tiles.max()) + 1 for axis, tiles in self.axes.items()}

    def of(self, shape: Shape) -> "Tiling":
        """The part that applies to a buffer: it is whole along an axis where it has length 1."""
        return Tiling({axis: tiles for axis, tiles in self.axes.items() if shape[axis] != 1})

    def local_shape(self, shape: Shape) -> list[int]:
        counts = self.of(shape).counts()
        return [length // counts.get(axis, 1) for axis, length in enumerate(shape)]

    def sharding(self, shape: Shape, proposed: Any) -> Any:
        own = self.of(shape)
        if not own.axes:
            return HloSharding.replicate()
        grid = [own.counts().get(axis, 1) for axis in range(len(shape))]
        given = _coordinates(proposed, len(shape))
        if given is not None and all(
            (tiles == own.axes.get(axis, 0)).all() for axis, tiles in enumerate(given)
        ):
            return proposed
        holders = np.argsort(own.tile_numbers(), kind="stable").reshape(*grid, -1)
        return HloSharding.subgroup_with_device_ordering(holders, [OpSharding.Type.REPLICATED])

    def adding_groups(self, shape: Shape) -> list[list[int]]:
        """The sets of devices whose parts add up to a `Sum` of this shape. Empty if it is whole."""
        summed = [place for place, axis in enumerate(self.axes) if shape[axis] == 1]
        if not summed:
            return []
        # Devices that hold the same tile computed the same part: each goes to another group.
        grid = np.argsort(self.tile_numbers(), kind="stable").reshape(*self.counts().values(), -1)
        parts = np.moveaxis(grid, summed, range(len(summed)))
        groups = parts.reshape(math.prod(parts.shape[: len(summed)]), -1).T
        return sorted(np.sort(groups).tolist())
