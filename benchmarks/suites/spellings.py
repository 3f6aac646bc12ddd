"""Four kernels in four spellings, which should take the same time in value and in gradient."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp

import ferrule
from benchmarks.harness import FERRULE, Row, jitted
from benchmarks.workloads import normal

_FILES = {FERRULE: "scalars", "Vec3": "vec3", "std::array": "arrays", "pointers": "pointers"}
_FOLDER = Path(__file__).parents[1] / "spellings"
_SPREAD = 1.2


def _inputs() -> dict[str, tuple[jax.Array, ...]]:
    across, down = jnp.meshgrid(*[jnp.linspace(-0.5, 0.5, 256)] * 2)
    rays = jnp.stack([across, down, jnp.sqrt(1 - across**2 - down**2)], -1)
    return {
        "gravity, 2,048 bodies": (normal(2048, 3),),
        "lorenz, 2^16": (normal(1 << 16, 3),),
        "march, 256x256": (rays, 2 * normal(16, 3) + jnp.array([0, 0, 9])),
        "reflect, 2^18": (normal(1 << 18, 3), 4 + normal(1 << 18, 3, seed=1)),
    }


def _gradient(op: Callable[..., Any]) -> Callable[..., Any]:
    return lambda weights, *inputs: jax.vjp(op, *inputs)[1](weights)


def rows() -> Iterator[Row]:
    libraries = {label: ferrule.load(_FOLDER / f"{file}.cc") for label, file in _FILES.items()}
    for name, inputs in _inputs().items():
        ops = {label: getattr(each, name.split(",")[0]) for label, each in libraries.items()}
        values = {label: jitted(op, *inputs) for label, op in ops.items()}
        yield Row(f"spellings of {name}", values, spread=_SPREAD, tolerance=2e-3)
        weights = normal(*jax.eval_shape(ops[FERRULE], *inputs).shape, seed=2)
        gradients = {label: jitted(_gradient(op), weights, *inputs) for label, op in ops.items()}
        yield Row(f"spellings of the gradient of {name}", gradients, spread=_SPREAD, tolerance=2e-3)
