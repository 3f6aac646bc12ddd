"""Layers of neural networks, in jax.numpy."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from .forms import form, in_chunks


@form("conv2d", "library")
def conv2d(image: Array, filters: Array) -> Array:
    return lax.conv(image, filters, (1, 1), "VALID")


@form("conv2d", "as a product")
def conv2d_by_product(image: Array, filters: Array) -> Array:
    h, w = image.shape[2] - 2, image.shape[3] - 2

    def one(image: Array) -> Array:
        shifted = [image[:, a : a + h, b : b + w] for a in range(3) for b in range(3)]
        patches = jnp.stack(shifted, 1).reshape(-1, h * w)
        return (filters.reshape(len(filters), -1) @ patches).reshape(-1, h, w)

    return lax.map(jax.checkpoint(one), image)


@form("selective_scan", "scan", recompute=False)
@form("selective_scan", "scan, recomputed", values=False, recompute=True)
def selective_scan(x: Array, delta: Array, a: Array, b: Array, c: Array, recompute: bool) -> Array:
    rates = a.T

    def step(state: Array, inputs: list[Array]) -> tuple[Array, Array]:
        x, delta, b, c = inputs
        state = jnp.exp(delta[:, None] * rates) * state + (delta * x)[:, None] * b[..., None]
        return state, jnp.einsum("bn,bnd->bd", c, state)

    by_time = [array.swapaxes(0, 1) for array in (x, delta, b, c)]
    start = jnp.zeros((len(x), *rates.shape))
    return lax.scan(jax.checkpoint(step) if recompute else step, start, by_time)[1].swapaxes(0, 1)


@form("layer_norm", "whole", size=None)
@form("layer_norm", "in chunks", size=64)
def layer_norm(x: Array, gain: Array, bias: Array, size: int | None) -> Array:
    def normalise(x: Array) -> Array:
        centred = x - x.mean(-1, keepdims=True)
        return centred * lax.rsqrt((centred**2).mean(-1, keepdims=True) + 1e-5) * gain + bias

    return in_chunks(normalise, size, x) if size else normalise(x)


@form("attention", "whole", by_heads=False)
@form("attention", "by heads", by_heads=True)
def attention(queries: Array, keys: Array, values: Array, by_heads: bool) -> Array:
    def attend(queries: Array, keys: Array, values: Array) -> Array:
        return jax.nn.softmax(queries @ keys.mT * keys.shape[-1] ** -0.5) @ values

    if by_heads:
        return lax.map(lambda head: attend(*head), (queries, keys, values))
    return attend(queries, keys, values)
