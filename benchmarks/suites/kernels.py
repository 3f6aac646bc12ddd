"""The headline kernels, beside every alternative."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import numpy as np
from examples import terrain

from benchmarks import handlers, warp_kernels, workloads
from benchmarks.harness import FERRULE, JNP, PLAIN, TUNED, WARP, Row, jitted

Function = Callable[..., jax.Array]


def _row(
    name: str,
    symbol: str,
    versions: tuple[Function, Function, Function],
    inputs: tuple[jax.Array, ...],
    tolerance: float = 1e-5,
    **attributes: Any,
) -> Row:
    result = jax.eval_shape(versions[0], *inputs)
    functions = dict(zip((FERRULE, JNP, WARP), versions, strict=True))
    functions[PLAIN] = partial(handlers.plain(symbol, result), **attributes)
    functions[TUNED] = partial(handlers.tuned(symbol, result), **attributes)
    contenders = {label: jitted(function, *inputs) for label, function in functions.items()}
    return Row(name, contenders, {JNP: 1, WARP: 1}, tolerance=tolerance, headline=True)


def _terrain_row(name: str, twin: Function, *shared: jax.Array) -> Row:
    land = terrain.jacksboro_fault()
    cell = {"dx": land.dx, "dy": land.dy}
    axes = (*(None for _ in shared), 0, 0)
    versions = (
        jax.vmap(partial(getattr(terrain.ops, name), **cell), axes),
        jax.vmap(partial(twin, **cell), axes),
        partial(getattr(warp_kernels, name), **cell),
    )
    inputs = (*shared, *terrain.winter_sun(terrain.HOURS))
    attributes = {key: np.float32(value) for key, value in cell.items()}
    return _row(f"{name}, 6 suns on 344x403", name.title(), versions, inputs, 1e-3, **attributes)


def rows() -> Iterator[Row]:
    ops, n = workloads.ops(), workloads.TABLE_ROWS
    versions = (ops.kepler, workloads.kepler_jnp, warp_kernels.kepler)
    yield _row("kepler, 2^19", "Kepler", versions, workloads.kepler_inputs())
    versions = (ops.rms_norm, workloads.rms_norm_jnp, warp_kernels.rms_norm)
    yield _row("rms_norm, 1024x1024", "RmsNorm", versions, workloads.rms_norm_inputs())
    yield _row(
        "index_add, 100,000x32 into 4,096",
        "IndexAdd",
        (
            partial(ops.index_add, n=n),
            workloads.index_add_jnp,
            partial(warp_kernels.index_add, n=n),
        ),
        workloads.index_add_inputs(),
    )
    height = terrain.jacksboro_fault().height
    yield _terrain_row("hillshade", terrain.hillshade_jnp, height)
    yield _terrain_row("sunlight", terrain.sunlight_jnp, height, height.max())
