"""The headline kernels' inputs and their `jax.numpy` twins, which several suites use."""

import functools
import os
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import ferrule

TABLE_ROWS = 4096


def machine_flags() -> list[str]:
    """For Ferrule and the tuned handlers alike."""
    return [f"-march={os.environ['MARCH']}"] if os.environ.get("MARCH") else []


@functools.cache
def ops(safe: bool = True) -> ferrule.Library:
    folder = Path(__file__).parent
    examples = (folder.parent / "examples" / name for name in ("ops.cc", "terrain.cc"))
    return ferrule.load(folder / "kernels.cc", *examples, safe=safe, cxx_flags=machine_flags())


def normal(*shape: int, seed: int = 0) -> jax.Array:
    return jnp.asarray(np.random.default_rng(seed).standard_normal(shape, np.float32))


def kepler_inputs(count: int = 1 << 19) -> tuple[jax.Array, jax.Array]:
    mean, ecc = np.random.default_rng(0).random((2, count), np.float32)
    return jnp.asarray(mean * 2 * np.pi), jnp.asarray(ecc * 0.8)


def kepler_jnp(mean: jax.Array, ecc: jax.Array) -> jax.Array:
    e = mean
    for _ in range(8):
        e -= (e - ecc * jnp.sin(e) - mean) / (1 - ecc * jnp.cos(e))
    return e


def rms_norm_inputs() -> tuple[jax.Array, jax.Array]:
    return normal(1024, 1024), normal(1024, seed=1)


def rms_norm_jnp(x: jax.Array, weight: jax.Array) -> jax.Array:
    return x * jax.lax.rsqrt(jnp.mean(x * x, axis=-1, keepdims=True) + 1e-6) * weight


def index_add_inputs(count: int = 100_000) -> tuple[jax.Array, jax.Array]:
    index = np.random.default_rng(1).integers(TABLE_ROWS, size=count, dtype=np.int32)
    return normal(count, 32), jnp.asarray(index)


def index_add_jnp(rows: jax.Array, index: jax.Array) -> jax.Array:
    return jnp.zeros((TABLE_ROWS, rows.shape[1]), rows.dtype).at[index].add(rows)


def laplace_jnp(f: jax.Array) -> jax.Array:
    return f[:-2, 1:-1] + f[2:, 1:-1] + f[1:-1, :-2] + f[1:-1, 2:] - 4 * f[1:-1, 1:-1]
