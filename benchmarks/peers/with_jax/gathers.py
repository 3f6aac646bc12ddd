"""Loops whose indices and lengths come from the data, in jax.numpy."""

import functools
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.experimental import sparse

from .forms import add, form, in_chunks, take

Rays = tuple[Array, Array, Array]  # Which are still going, their transmittance, and their light.


@form("spmv", "BCSR")
def spmv_by_library(starts: Array, columns: Array, entries: Array, x: Array) -> Array:
    return sparse.BCSR((entries, columns, starts), shape=(len(x), len(x))) @ x


@form("spmv", "segment sum")
def spmv(starts: Array, columns: Array, entries: Array, x: Array) -> Array:
    rows = jnp.zeros_like(columns).at[starts[1:-1]].add(1).cumsum()
    return add(jnp.zeros_like(x), rows, entries * take(x, columns))


@form("lennard_jones", "by rows, whole", size=16384, by_rows=True)
@form("lennard_jones", "by rows", size=256, by_rows=True)
@form("lennard_jones", "by coordinates", size=256, by_rows=False)
def lennard_jones(pos: Array, neighbours: Array, counts: Array, size: int, by_rows: bool) -> Array:
    coordinates = list(pos.T)

    def force(here: Array, near: Array, count: Array) -> Array:
        if by_rows:
            d = list(jnp.moveaxis(here[:, None] - take(pos, near), -1, 0))
        else:
            d = [here[:, k, None] - take(coordinates[k], near) for k in range(3)]
        r2 = sum(a * a for a in d)
        felt = (jnp.arange(near.shape[1]) < count[:, None]) & (r2 < 2.5**2)
        inverse2 = 1 / jnp.where(felt, r2, 1)
        inverse6 = inverse2**3
        strength = jnp.where(felt, 24 * inverse2 * inverse6 * (2 * inverse6 - 1), 0)
        return jnp.stack([(strength * a).sum(1) for a in d], 1)

    return in_chunks(force, size, pos, neighbours, counts)


def sampler(grid: Array, by_cells: bool) -> Callable[[Array], tuple[Array, Array, Array]]:
    """A function from points to whether each is inside the grid, and its density and colour.

    It gathers 16 numbers one by one or, `by_cells`, as one row of a table made for the purpose.
    """
    n, flat = len(grid), grid.ravel()
    offsets = [2 * ((i * n + j) * n + k) + c for i, j, k, c in np.ndindex(2, 2, 2, 2)]
    cells = jnp.stack([jnp.roll(flat, -offset)[::2] for offset in offsets], 1)

    def sample(point: Array) -> tuple[Array, Array, Array]:
        inside = functools.reduce(jnp.logical_and, [(a >= 0) & (a < n - 1) for a in point])
        i, j, k = (jnp.clip(a.astype(int), 0, n - 2) for a in point)
        cell = (i * n + j) * n + k
        if by_cells:
            near = list(jnp.moveaxis(take(cells, cell), -1, 0))
        else:
            near = [take(flat, 2 * cell + offset) for offset in offsets]
        for share in (point[0] - i, point[1] - j, point[2] - k):
            half = len(near) // 2
            near = [a + share * (b - a) for a, b in zip(near[:half], near[half:], strict=True)]
        return inside, *near

    return sample


@form("volume_render", "all samples at once", values=False)
def volume_render_at_once(origin: Array, stride: Array, grid: Array) -> Array:
    points = origin.T[:, None] + jnp.arange(96.0)[:, None] * stride.T[:, None]
    inside, density, colour = sampler(grid, by_cells=True)(points)
    clear = jnp.exp(density - density.cumsum(0))
    return jnp.where(inside & (clear >= 0.01), clear * (1 - jnp.exp(-density)) * colour, 0).sum(0)


@form("volume_render", "while", gradients=False, stop_early=True)
@form("volume_render", "scan", gradients=False, stop_early=False)
@form("volume_render", "scan by cells", values=False, stop_early=False, by_cells=True)
def volume_render(
    origin: Array, stride: Array, grid: Array, stop_early: bool, by_cells: bool = False
) -> Array:
    sample = sampler(grid, by_cells)

    def render(origin: Array, stride: Array) -> Array:
        origin, stride = origin.T, stride.T

        def march(step: Array, rays: Rays) -> Rays:
            going, clear, light = rays
            inside, density, colour = sample(origin + step * stride)
            going &= inside
            passed = jnp.where(going, jnp.exp(-density), 1)
            light += clear * (1 - passed) * colour
            return going & (clear * passed >= 0.01), clear * passed, light

        count = origin.shape[1]
        rays = (jnp.ones(count, bool), jnp.ones(count), jnp.zeros(count))
        if not stop_early:
            return lax.fori_loop(0, 96, march, rays)[2]
        _, rays = lax.while_loop(
            lambda s: (s[0] < 96) & s[1][0].any(), lambda s: (s[0] + 1, march(*s)), (0, rays)
        )
        return rays[2]

    return in_chunks(render, 512, origin, stride) if stop_early else render(origin, stride)
