"""Solvers and sampling, in Numba."""

import numpy as np
from numba import prange
from numpy import float32 as f
from numpy import ndarray as Array
from numpy import uint32 as u

from .common import HALF, ONE, ZERO, helper, kernel


@kernel
def tridiagonal(lower: Array, diagonal: Array, upper: Array, rhs: Array, x: Array) -> None:
    n, size = x.shape[1], 4  # Systems in the inner loop, whose divisions overlap.
    for block in prange(len(x) // size):
        # Row i + 1 of these is for row i of a system.
        ratio, value = np.zeros((n + 2, size), f), np.zeros((n + 2, size), f)
        for i in range(n):
            for s in range(size):
                at = u(block * size + s), i
                scale = ONE / (diagonal[at] - lower[at] * ratio[i, s])
                ratio[i + 1, s] = upper[at] * scale
                value[i + 1, s] = (rhs[at] - lower[at] * value[i, s]) * scale
        for i in range(n, 0, -1):
            for s in range(size):
                value[i, s] -= ratio[i, s] * value[i + 1, s]
                x[u(block * size + s), u(i - 1)] = value[i, s]


SYSTEMS = 64  # Of cholesky, in the inner loops, which vectorise.


@kernel
def cholesky(matrix: Array, rhs: Array, x: Array) -> None:
    n = x.shape[1]
    for block in prange(len(x) // SYSTEMS):
        first = block * SYSTEMS
        # The right-hand side is reduced as row n. The diagonal comes to hold reciprocals.
        root = np.empty((n + 1, n, SYSTEMS), f)
        for s in range(SYSTEMS):
            for i in range(n):
                root[n, i, s] = rhs[u(first + s), i]
                for j in range(i + 1):
                    root[i, j, s] = matrix[u(first + s), i, j]
        rest = np.empty(SYSTEMS, f)
        for j in range(n):
            for i in range(j, n + 1):
                for s in range(SYSTEMS):
                    rest[s] = root[u(i), j, s]
                for k in range(j):
                    for s in range(SYSTEMS):
                        rest[s] -= root[u(i), k, s] * root[j, k, s]
                for s in range(SYSTEMS):
                    root[u(i), j, s] = ONE / np.sqrt(rest[s]) if i == j else rest[s] * root[j, j, s]
        for i in range(n - 1, -1, -1):
            for s in range(SYSTEMS):
                rest[s] = root[n, u(i), s]
            for k in range(i + 1, n):
                for s in range(SYSTEMS):
                    rest[s] -= root[u(k), u(i), s] * root[n, u(k), s]
            for s in range(SYSTEMS):
                x[u(first + s), u(i)] = root[n, u(i), s] = rest[s] * root[u(i), u(i), s]


@helper
def random_share(counter: int) -> f:
    bits = u(u(counter) * u(0x9E3779B1))
    bits = u((bits ^ (bits >> u(16))) * u(0x85EBCA6B))
    bits = u((bits ^ (bits >> u(13))) * u(0xC2B2AE35))
    return (f(np.int32(bits >> u(9))) + HALF) * f(2.0**-23)


@helper
def random_normal(counter: int) -> f:
    radius = np.sqrt(f(-2) * np.log(random_share(2 * counter)))
    return radius * np.cos(f(2 * np.pi) * random_share(2 * counter + 1))


@kernel
def monte_carlo(spot: Array, rate: Array, volatility: Array, stream: Array, payoff: Array) -> None:
    steps, paths = 32, payoff.shape[1]
    dt = ONE / f(steps)
    for o in prange(len(spot)):
        drift = (rate[o] - HALF * volatility[o] * volatility[o]) * dt
        spread, discount = volatility[o] * np.sqrt(dt), np.exp(-rate[o])
        for path in range(paths):
            first = (stream[o] * paths + path) * steps
            price, total = spot[o], ZERO
            for step in range(steps):
                price *= np.exp(drift + spread * random_normal(first + step))
                total += price
            payoff[o, path] = discount * max(total * dt - ONE, ZERO)
