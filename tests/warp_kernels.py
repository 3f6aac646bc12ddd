"""The kernels of the Warp tests. They are one module, as each costs Warp seconds to build."""

import os
from pathlib import Path

import pytest

_cache = Path(os.environ["FERRULE_CACHE_DIR"]).parent / "warp-cache"
os.environ.setdefault("WARP_CACHE_PATH", str(_cache))
pytest.importorskip("warp.types")  # `warp` alone would find the folder tests/warp.

import warp as wp  # noqa: E402

TILE = 16


@wp.kernel
def scale(x: wp.array[float], by: float, y: wp.array[float]):
    i = wp.tid()
    y[i] = by * x[i]


@wp.kernel
def scatter(index: wp.array[int], values: wp.array[float], bins: wp.array[float]):
    i = wp.tid()
    wp.atomic_add(bins, index[i], values[i])


@wp.kernel
def gather_squares(index: wp.array[int], table: wp.array[float], y: wp.array[float]):
    i = wp.tid()
    y[i] = table[index[i]] * table[index[i]]


@wp.kernel(enable_backward=False)
def length(x: wp.array[float], y: wp.array[int]):
    y[wp.tid()] = x.shape[0]


@wp.kernel(enable_backward=False)
def transform(m: wp.array[wp.mat33], v: wp.array[wp.vec3], flip: bool, y: wp.array[wp.vec3]):
    i = wp.tid()
    y[i] = wp.where(flip, -1.0, 1.0) * (m[i] @ v[i])


@wp.kernel(enable_backward=False)
def count_up(y: wp.array[float], block: wp.array[int]):
    wp.tile_store(y, wp.tile_arange(TILE, dtype=float))
    block[0] = wp.block_dim()


def scale_twice(x: wp.array[float], by: float, y: wp.array[float]):
    wp.launch(scale, dim=x.shape, inputs=[x, by], outputs=[y])
    wp.launch(scale, dim=x.shape, inputs=[y, by], outputs=[y])


@wp.kernel
def halve_layers(layers: wp.array3d[float], halves: wp.array3d[float]):
    row, column = wp.tid()
    for layer in range(layers.shape[0]):
        halves[layer, row, column] = 0.5 * layers[layer, row, column]


@wp.kernel
def square_all(x: wp.array[float], y: wp.array[float]):
    for i in range(x.shape[0]):
        y[i] = x[i] * x[i]


@wp.kernel
def square_by_views(x: wp.array2d[float], y: wp.array2d[float]):
    i, j = wp.tid()
    row, squares = x[i], y[i]
    squares[j] = row[j] * row[j]


@wp.func
def triple_row(x: wp.array2d[float], y: wp.array2d[float], row: int):
    wp.tile_store(y[row], wp.tile_load(x[row], shape=TILE) * 3.0)


@wp.kernel
def triple_rows(x: wp.array2d[float], y: wp.array2d[float]):
    triple_row(x, y, wp.tid())
