"""Solvers and sampling, in jax.numpy."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..workloads import PATHS
from .forms import form, in_chunks

Pair = tuple[Array, Array]


@form("tridiagonal", "library")
def tridiagonal_by_library(lower: Array, diagonal: Array, upper: Array, rhs: Array) -> Array:
    return lax.linalg.tridiagonal_solve(lower, diagonal, upper, rhs[..., None])[..., 0]


@form("tridiagonal", "scans", size=4096)
@form("tridiagonal", "scans in chunks", size=256)
def tridiagonal(*arrays: Array, size: int) -> Array:
    def eliminate(above: Pair, row: list[Array]) -> tuple[Pair, Pair]:
        lower, diagonal, upper, rhs = row
        scale = 1 / (diagonal - lower * above[0])
        reduced = upper * scale, (rhs - lower * above[1]) * scale
        return reduced, reduced

    def substitute(below: Array, reduced: Pair) -> Pair:
        x = reduced[1] - reduced[0] * below
        return x, x

    def solve(*arrays: Array) -> Array:
        zeros = jnp.zeros(size)
        _, reduced = lax.scan(eliminate, (zeros, zeros), [a.T for a in arrays])
        return lax.scan(substitute, zeros, reduced, reverse=True)[1].T

    return solve(*arrays) if size == len(arrays[0]) else in_chunks(solve, size, *arrays)


@form("cholesky", "library")
def cholesky_by_library(matrix: Array, rhs: Array) -> Array:
    """Its gradient is one more solve, and does not go through the factorisation."""
    whole = jnp.tril(matrix) + jnp.tril(matrix, -1).mT
    root = lax.linalg.cholesky(lax.stop_gradient(whole), symmetrize_input=False)

    def solve(_: object, rhs: Array) -> Array:
        return jax.scipy.linalg.cho_solve((root, True), rhs[..., None])[..., 0]

    return lax.custom_linear_solve(lambda x: jnp.matvec(whole, x), rhs, solve, symmetric=True)


@form("cholesky", "by columns", size=8192)
@form("cholesky", "by columns in chunks", size=256)
def cholesky(matrix: Array, rhs: Array, size: int) -> Array:
    """Unrolled, with the batch last. The right-hand side is reduced as one more row."""
    n = rhs.shape[1]

    def solve(matrix: Array, rhs: Array) -> Array:
        rows = jnp.concatenate([matrix, rhs[:, None]], 1).transpose(2, 1, 0)
        columns: list[Array] = []  # Each from the diagonal down.
        for j in range(n):
            rest = rows[j, j:] - sum(c[j - k :] * c[j - k] for k, c in enumerate(columns))
            columns.append(rest * lax.rsqrt(rest[0]))
        x: list[Array] = []
        for column in reversed(columns):
            known = sum(column[1 + k] * a for k, a in enumerate(x))
            x.insert(0, (column[-1] - known) / column[0])
        return jnp.stack(x, 1)

    return solve(matrix, rhs) if size == len(rhs) else in_chunks(solve, size, matrix, rhs)


def random_share(counter: Array) -> Array:
    bits = counter * np.uint32(0x9E3779B1)
    bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
    return ((bits >> 9).astype(jnp.int32) + 0.5) / (1 << 23)


def random_normal(counter: Array) -> Array:
    radius = jnp.sqrt(-2 * jnp.log(random_share(2 * counter)))
    return radius * jnp.cos(2 * np.pi * random_share(2 * counter + 1))


@form("monte_carlo", "scan", at_once=False)
@form("monte_carlo", "all steps at once", at_once=True)
def monte_carlo(
    spot: Array, rate: Array, volatility: Array, stream: Array, at_once: bool, steps: int = 32
) -> Array:
    spot, rate, volatility = spot[:, None], rate[:, None], volatility[:, None]
    drift, spread = (rate - volatility**2 / 2) / steps, volatility * steps**-0.5
    first = ((stream[:, None] * PATHS + jnp.arange(PATHS)) * steps).astype(jnp.uint32)
    offsets = jnp.arange(steps, dtype=jnp.uint32)

    def advance(state: Pair, offset: Array) -> tuple[Pair, None]:
        growth = state[0] * jnp.exp(drift + spread * random_normal(first + offset))
        return (growth, state[1] + growth), None

    if at_once:
        walk = jnp.tensordot(jnp.tri(steps), random_normal(first + offsets[:, None, None]), 1)
        total = jnp.exp((offsets[:, None, None] + 1.0) * drift + spread * walk).sum(0)
    else:
        (_, total), _ = lax.scan(advance, (jnp.ones(first.shape), jnp.zeros(first.shape)), offsets)
    return jnp.exp(-rate) * jnp.maximum(spot * total / steps - 1, 0)
