"""What the Numba kernels share: their options, constants, and vectors of three."""

import numba
import numpy as np
from numpy import float32 as f
from numpy import ndarray as Array

_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}}
helper = numba.njit(forceinline=True, **_OPTIONS)
kernel = numba.njit(parallel=True, **_OPTIONS)
ZERO, HALF, ONE = f(0), f(0.5), f(1)

Vec3 = tuple[f, f, f]


@helper
def plus(a: Vec3, b: Vec3, scale: f) -> Vec3:
    return a[0] + scale * b[0], a[1] + scale * b[1], a[2] + scale * b[2]


@helper
def times(a: Vec3, scale: f) -> Vec3:
    return a[0] * scale, a[1] * scale, a[2] * scale


@helper
def dot(a: Vec3, b: Vec3) -> f:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@helper
def unit(a: Vec3) -> Vec3:
    return times(a, ONE / np.sqrt(dot(a, a)))


@helper
def three(array: Array, row: int, first: int) -> Vec3:
    return array[row, first], array[row, first + 1], array[row, first + 2]
