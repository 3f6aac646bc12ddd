"""Layers of neural networks, in Numba. No inner loop has a sum to keep in order."""

import numpy as np
from numba import prange
from numpy import float32 as f
from numpy import ndarray as Array
from numpy import uint64 as u

from .common import ONE, ZERO, helper, kernel

PARTS = 64  # Of a sum along a row.


@helper
def add_filtered(plane: Array, taps: Array, side: int, sums: Array) -> None:
    """Both planes are flat with rows of `side`, so that one long loop covers them."""
    top, middle, bottom = plane, plane[side:], plane[2 * side :]
    a, b, c = taps[0, 0], taps[0, 1], taps[0, 2]
    d, e, g = taps[1, 0], taps[1, 1], taps[1, 2]
    h, k, m = taps[2, 0], taps[2, 1], taps[2, 2]
    for j in range(len(sums) - 2):
        total = sums[j] + a * top[j] + b * top[j + 1] + c * top[j + 2]
        total = total + d * middle[j] + e * middle[j + 1] + g * middle[j + 2]
        sums[j] = total + h * bottom[j] + k * bottom[j + 1] + m * bottom[j + 2]


@kernel
def conv2d(image: Array, filters: Array, features: Array) -> None:
    batch, outputs, h, w = features.shape
    planes = image.reshape(batch, image.shape[1], -1)
    for o in prange(outputs):
        for member in range(batch):
            sums = np.zeros(h * (w + 2), f)
            for c in range(image.shape[1]):
                add_filtered(planes[member, c], filters[o, c], w + 2, sums)
            for i in range(h):
                for j in range(w):
                    features[member, o, i, j] = sums[u(i * (w + 2) + j)]


@kernel
def selective_scan(x: Array, delta: Array, a: Array, b: Array, c: Array, y: Array) -> None:
    batch, length, channels = x.shape
    for member in prange(batch):
        state = np.zeros(a.shape, f)
        for t in range(length):
            for channel in range(channels):
                dt, total = delta[member, t, channel], ZERO
                given = dt * x[member, t, channel]
                for s in range(a.shape[1]):
                    new = np.exp(dt * a[channel, s]) * state[channel, s] + given * b[member, t, s]
                    state[channel, s] = new
                    total += c[member, t, s] * new
                y[member, t, channel] = total


@helper
def drain(parts: Array) -> f:
    """Their sum. They are left at zero."""
    total = ZERO
    for k in range(PARTS // 4):
        total += (parts[k] + parts[k + 16]) + (parts[k + 32] + parts[k + 48])
    for k in range(PARTS):
        parts[k] = ZERO
    return total


@kernel
def layer_norm(x: Array, gain: Array, bias: Array, y: Array) -> None:
    n, size = x.shape[1], 64  # Rows that share an allocation.
    for block in prange(len(x) // size):
        parts = np.zeros(PARTS, f)
        for row in range(block * size, (block + 1) * size):
            for piece in range(n // PARTS):
                for k in range(PARTS):
                    parts[k] += x[u(row), u(piece * PARTS + k)]
            mean = drain(parts) / f(n)
            for piece in range(n // PARTS):
                for k in range(PARTS):
                    centred = x[u(row), u(piece * PARTS + k)] - mean
                    parts[k] += centred * centred
            scale = ONE / np.sqrt(drain(parts) / f(n) + f(1e-5))
            for i in range(n):
                y[u(row), i] = (x[u(row), i] - mean) * scale * gain[i] + bias[i]


@helper
def row_times_matrix(row: Array, matrix: Array, out: Array) -> None:
    for j in range(len(out)):
        out[j] = 0
    for block in range(len(row) // 4):
        k = 4 * block
        a, b, c, d = row[k], row[k + 1], row[k + 2], row[k + 3]
        for j in range(len(out)):
            total = out[j] + a * matrix[k, j] + b * matrix[k + 1, j]
            out[j] = total + c * matrix[k + 2, j] + d * matrix[k + 3, j]


@kernel
def attention(queries: Array, keys: Array, values: Array, mixed: Array) -> None:
    heads, n, d = keys.shape
    scale = ONE / np.sqrt(f(d))
    for head in prange(heads):
        by_dim, weights = keys[head].T.copy(), np.empty(n, f)
        for i in range(queries.shape[1]):
            row_times_matrix(queries[head, i], by_dim, weights)
            largest, total = f(-np.inf), ZERO
            for j in range(n):
                largest = max(largest, weights[j])
            for j in range(n):
                weights[j] = np.exp((weights[j] - largest) * scale)
                total += weights[j]
            row_times_matrix(weights, values[head], mixed[head, i])
            for k in range(d):
                mixed[head, i, k] /= total
