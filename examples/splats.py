"""Fits Gaussian splats to matplotlib's photograph of Grace Hopper, through a C++ painter.

Usage: python examples/splats.py [picture.png]
"""

import sys
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from matplotlib import cbook, image

import ferrule

ops = ferrule.load(Path(__file__).with_name("splats.cc"))


class Splats(NamedTuple):
    centre: jax.Array
    log_size: jax.Array
    angle: jax.Array
    colour: jax.Array


RATES = Splats(0.2, 0.03, 0.05, 0.01)


def paint_with_jax(splats: Splats, *, h: int, w: int) -> jax.Array:
    """Sizes vary without bound, so every splat visits every pixel."""
    down, right = jnp.indices((h, w))[..., None] - splats.centre.T[:, None, None]
    c, s = jnp.cos(splats.angle), jnp.sin(splats.angle)
    along, across = jnp.exp(splats.log_size).T
    square = ((c * down + s * right) / along) ** 2 + ((c * right - s * down) / across) ** 2
    return jnp.maximum(jnp.exp(-square / 2) - jnp.exp(-4.5), 0) @ splats.colour


def photograph() -> jax.Array:
    full = image.imread(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))
    return jnp.asarray(full.reshape(150, 4, 128, 4, 3).mean((1, 3)) / 255, jnp.float32)


def scattered(target: jax.Array, count: int) -> Splats:
    random, shape = np.random.default_rng(0), target.shape[:2]
    centre, size = random.uniform(0, shape, (count, 2)), np.sqrt(np.prod(shape) / count) / 1.5
    colour = target[tuple(centre.astype(int).T)] / 3
    parts = centre, np.full((count, 2), np.log(size)), random.uniform(0, 3, count), colour
    return Splats(*(jnp.asarray(part, jnp.float32) for part in parts))


def misfit(splats: Splats, target: jax.Array, paint: Callable[..., jax.Array]) -> jax.Array:
    return jnp.mean((paint(splats, h=target.shape[0], w=target.shape[1]) - target) ** 2)


def fit(splats: Splats, target: jax.Array, steps: int) -> Splats:
    """Gradient descent, with each parameter's step scaled by its recent gradients."""

    def step(number: jax.Array, state: tuple[Splats, Splats]) -> tuple[Splats, Splats]:
        splats, squares = state
        slopes = jax.grad(misfit)(splats, target, ops.paint)
        squares = jax.tree.map(lambda old, slope: 0.9 * old + 0.1 * slope**2, squares, slopes)
        moves = jax.tree.map(lambda r, g, q: r * g / jnp.sqrt(q + 1e-20), RATES, slopes, squares)
        return jax.tree.map(lambda x, move: x - (1 - number / steps) * move, splats, moves), squares

    fitted: Splats = jax.lax.fori_loop(
        0, steps, step, (splats, jax.tree.map(jnp.zeros_like, splats))
    )[0]
    return fitted


def main(path: str = "splats.png", count: int = 1500, steps: int = 600) -> float:
    target = photograph()
    start = scattered(target, count)
    for name, paint in (("Ferrule", ops.paint), ("jax.numpy", paint_with_jax)):
        slopes = jax.jit(jax.grad(misfit), static_argnums=2).lower(start, target, paint).compile()
        times = timeit.repeat(lambda f=slopes: jax.block_until_ready(f(start, target)), number=1)
        print(f"one gradient with {name}: {1e3 * min(times):.1f} ms")
    fitted = fit(start, target, steps)
    decibels = float(-10 * jnp.log10(misfit(fitted, target, ops.paint)))
    painted = [ops.paint(each, h=150, w=128) for each in (start, fitted)]
    image.imsave(path, np.clip(np.hstack([*painted, target]), 0, 1))
    print(f"{count} splats reach {decibels:.1f} dB; wrote {path}")
    return decibels


if __name__ == "__main__":
    main(*sys.argv[1:2])
