"""Rendering, particles, integration, a mixture, an alignment and a product, in jax.numpy."""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..workloads import GRID_SIDE, IMAGE_SIDE
from .forms import add, form, in_chunks, take

Arrays = Sequence[Array]
Pair = tuple[Array, Array]
Ray = tuple[Array, Array, Array]  # The step, the distance gone, and whether it has hit.


@form("sphere_trace", "while", gradients=False, stop_early=True)
@form("sphere_trace", "scan", values=False, stop_early=False)
def sphere_trace(spheres: Array, stop_early: bool) -> Array:
    def scene(p: Arrays) -> Array:
        nearest = p[1] + 1
        for *centre, radius in map(tuple, spheres):
            distance = jnp.sqrt(sum((a - b) ** 2 for a, b in zip(p, centre, strict=True)))
            nearest = jnp.minimum(nearest, distance - radius)
        return nearest

    def unit(v: Arrays) -> Arrays:
        scale = lax.rsqrt(sum(a * a for a in v))
        return [a * scale for a in v]

    def pixels(x: Array, y: Array) -> Array:
        ray = unit([x, y, 1.0])

        @jax.checkpoint
        def march(state: Ray) -> Ray:
            step, t, hit = state
            d = scene([a * t for a in ray])
            hit |= (t < 20) & (d < 1e-3)
            return step + 1, jnp.where(hit | (t >= 20), t, t + d), hit

        state = (0, jnp.zeros_like(x), jnp.zeros(x.shape, bool))
        if stop_early:
            state = lax.while_loop(
                lambda s: (s[0] < 64) & (~s[2] & (s[1] < 20)).any(), march, state
            )
        else:
            state = lax.fori_loop(0, 64, lambda _, s: march(s), state)
        _, t, hit = state
        p = [a * t for a in ray]
        nudges = 0.02 * np.concatenate([np.eye(3, dtype="f"), -np.eye(3, dtype="f")], 1)
        around = scene([a + nudge[:, None] for a, nudge in zip(p, nudges, strict=True)])
        normal = unit(list(around[:3] - around[3:]))
        reach = 0.15 * np.arange(1, 6, dtype="f")[:, None]
        return hit * sum(scene([a + n * reach for a, n in zip(p, normal, strict=True)]) / reach) / 5

    across = (np.arange(IMAGE_SIDE, dtype="f") + 0.5) / IMAGE_SIDE - 0.5
    x, y = np.meshgrid(across, -across)
    return in_chunks(pixels, 1024, x.ravel(), y.ravel()).reshape(x.shape)


@form("nbody")
def nbody(pos: Array, mass: Array) -> Array:
    def pull(here: Array) -> Array:
        d = [there - a[:, None] for there, a in zip(pos.T, here.T, strict=True)]
        strength = mass * lax.rsqrt(sum(a * a for a in d) + 0.01) ** 3
        return jnp.stack([(a * strength).sum(1) for a in d], 1)

    return in_chunks(pull, 32, pos)


@form("nbody", "as a product, large chunks", size=512)
@form("nbody", "as a product", size=64)
def nbody_by_product(pos: Array, mass: Array, size: int) -> Array:
    weighted = jnp.concatenate([pos * mass[:, None], mass[:, None]], 1)

    def pull(here: Array) -> Array:
        r2 = sum((there - a[:, None]) ** 2 for there, a in zip(pos.T, here.T, strict=True))
        sums = jnp.where(r2 > 0, lax.rsqrt(r2 + 0.01) ** 3, 0) @ weighted
        return sums[:, :3] - here * sums[:, 3:]

    return in_chunks(pull, size, pos)


@form("warp")
def warp(image: Array, flow: Array) -> Array:
    h, w = image.shape
    y = jnp.clip(jnp.arange(h)[:, None] + flow[..., 0], 0, h - 1)
    x = jnp.clip(jnp.arange(w) + flow[..., 1], 0, w - 1)
    y0, x0 = jnp.minimum(y.astype(int), h - 2), jnp.minimum(x.astype(int), w - 2)
    fy, fx = y - y0, x - x0
    a, b, c, d = (take(image.ravel(), y0 * w + x0 + offset) for offset in (0, 1, w, w + 1))
    return (1 - fy) * ((1 - fx) * a + fx * b) + fy * ((1 - fx) * c + fx * d)


@form("deposit", "four scatters", together=False)
@form("deposit", "one scatter of rows", together=True)
def deposit(pos: Array, charge: Array, together: bool, n: int = GRID_SIDE) -> Array:
    i, j = pos[:, 0].astype(int), pos[:, 1].astype(int)
    fi, fj = pos[:, 0] - i, pos[:, 1] - j
    shares = [charge * a * b for a in (1 - fi, fi) for b in (1 - fj, fj)]
    offsets, grid = (0, 1, n, n + 1), jnp.zeros(n * n)
    if together:
        cells = add(jnp.zeros((n * n, 4)), i * n + j, jnp.stack(shares, 1))
        return sum(jnp.roll(cells[:, k], offset) for k, offset in enumerate(offsets)).reshape(n, n)
    for share, offset in zip(shares, offsets, strict=True):
        grid = add(grid, i * n + j + offset, share)
    return grid.reshape(n, n)


@form("rk4", "whole", size=8192)
@form("rk4", "in chunks", size=1024)
def rk4(start: Array, params: Array, size: int, dt: float = 0.005) -> Array:
    def integrate(start: Array, params: Array) -> Array:
        sigma, rho, beta = params.T

        def slope(x: Array, y: Array, z: Array) -> Arrays:
            return sigma * (y - x), x * (rho - z) - y, x * y - beta * z

        @jax.checkpoint
        def step(s: Arrays, _: None) -> tuple[Arrays, None]:
            k = [slope(*s)]
            for h in (dt / 2, dt / 2, dt):
                k.append(slope(*(a + h * b for a, b in zip(s, k[-1], strict=True))))
            stages = zip(s, *k, strict=True)
            return [a + dt / 6 * (p + 2 * (q + r) + u) for a, p, q, r, u in stages], None

        return jnp.stack(lax.scan(step, list(start.T), length=200)[0], 1)

    return in_chunks(integrate, size, start, params)


@form("gmm")
def gmm(x: Array, log_weights: Array, means: Array, factors: Array) -> Array:
    k, d = means.shape
    factors = jnp.tril(factors)
    z = (factors.reshape(k * d, d) @ x.T).reshape(k, d, -1) - factors @ means[..., None]
    return jax.nn.logsumexp(log_weights[:, None] - 0.5 * (z * z).sum(1), 0)


@form("soft_dtw", "by cells")
def soft_dtw(a: Array, b: Array, far: float = 1e9) -> Array:
    def next_row(state: Pair, first: Array) -> tuple[Pair, None]:
        def cell(carry: Pair, column: Pair) -> tuple[Pair, Array]:
            (corner, left), (second, above) = carry, column
            least = jnp.minimum(corner, jnp.minimum(above, left))
            total = sum(jnp.exp(lax.stop_gradient(least) - v) for v in (corner, above, left))
            left = (first - second) ** 2 + lax.stop_gradient(least) - jnp.log(total)
            return (above, left), left

        return (edge, lax.scan(cell, (state[0], edge), (b.T, state[1]))[1]), None

    edge = jnp.full(len(a), far)
    return lax.scan(next_row, (0 * edge, jnp.full(b.T.shape, far)), a.T)[0][1][-1]


@form("soft_dtw", "by diagonals")
def soft_dtw_by_diagonals(a: Array, b: Array, far: float = 1e9) -> Array:
    n = a.shape[1]
    first, second = a.T, jnp.pad(b.T[::-1], ((n - 1, n - 1), (0, 0)))
    edge = jnp.full((1, len(a)), far)

    def diagonal(
        state: Pair, k: Array
    ) -> tuple[Pair, None]:  # Row i + 1 of a diagonal holds the cell (i, k - i).
        older, old = state
        near = (older[:-1], old[:-1], old[1:])
        least = lax.stop_gradient(functools.reduce(jnp.minimum, near))
        gap = first - lax.dynamic_slice_in_dim(second, 2 * n - 2 - k, n)
        new = gap * gap + least - jnp.log(sum(jnp.exp(least - v) for v in near))
        return (old, jnp.concatenate([edge, new])), None

    empty = jnp.full((n + 1, len(a)), far)
    return lax.scan(diagonal, (empty.at[0].set(0), empty), jnp.arange(2 * n - 1))[0][1][-1]


form("matmul")(jnp.matmul)
