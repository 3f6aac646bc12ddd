"""Loops whose indices and lengths come from the data, in Numba.

An unsigned index spares the test for one that counts from the end.
"""

import numpy as np
from numba import prange
from numpy import float32 as f
from numpy import ndarray as Array
from numpy import uint32 as u

from .common import ONE, ZERO, dot, helper, kernel, plus, three

Voxel = tuple[f, f]  # Density and colour.


@kernel
def spmv(starts: Array, columns: Array, entries: Array, x: Array, y: Array) -> None:
    for row in prange(len(y)):
        total = ZERO
        for k in range(u(starts[row]), u(starts[row + 1])):
            total += entries[k] * x[u(columns[k])]
        y[row] = total


@kernel
def lennard_jones(pos: Array, neighbours: Array, counts: Array, force: Array) -> None:
    for i in prange(len(pos)):
        here, total = three(pos, i, 0), (ZERO, ZERO, ZERO)
        for k in range(counts[i]):
            d = plus(here, three(pos, u(neighbours[i, k]), 0), -ONE)
            r2 = dot(d, d)
            inverse2 = ONE / r2
            inverse6 = inverse2 * inverse2 * inverse2
            strength = f(24) * inverse2 * inverse6 * (f(2) * inverse6 - ONE)
            total = plus(total, d, strength * f(r2 < f(2.5 * 2.5)))
        force[i, 0], force[i, 1], force[i, 2] = total


@helper
def mix(a: Voxel, b: Voxel, share: f) -> Voxel:
    return a[0] + share * (b[0] - a[0]), a[1] + share * (b[1] - a[1])


@helper
def linear(flat: Array, at: int, fz: f) -> Voxel:
    return mix((flat[u(at)], flat[u(at + 1)]), (flat[u(at + 2)], flat[u(at + 3)]), fz)


@helper
def bilinear(flat: Array, n: int, at: int, fy: f, fz: f) -> Voxel:
    return mix(linear(flat, at, fz), linear(flat, at + 2 * n, fz), fy)


@kernel
def volume_render(origin: Array, stride: Array, grid: Array, light: Array) -> None:
    n, flat = len(grid), grid.reshape(-1)
    for ray in prange(len(light)):
        start, along = three(origin, ray, 0), three(stride, ray, 0)
        clear, gathered = ONE, ZERO
        for step in range(96):
            x, y, z = plus(start, along, f(step))
            if min(x, y, z) < ZERO or max(x, y, z) >= f(n - 1):
                break
            i, j, k = int(x), int(y), int(z)
            at, fy, fz = 2 * ((i * n + j) * n + k), y - f(j), z - f(k)
            front, back = bilinear(flat, n, at, fy, fz), bilinear(flat, n, at + 2 * n * n, fy, fz)
            density, colour = mix(front, back, x - f(i))
            passed = np.exp(-density)
            gathered += clear * (ONE - passed) * colour
            clear *= passed
            if clear < f(0.01):
                break
        light[ray] = gathered
