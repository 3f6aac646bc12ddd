"""Eight kernels beside `jax.numpy`, hand-tuned handlers, and themselves with no safety."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from examples import terrain

import ferrule
from benchmarks import handlers, workloads
from benchmarks.harness import FERRULE, JNP, TUNED, UNSAFE, Row, jitted

Function = Callable[..., jax.Array]


def _row(
    name: str,
    own: Callable[[ferrule.Library], Function],
    twin: Function,
    *inputs: jax.Array,
    tolerance: float = 1e-5,
    **attributes: Any,
) -> Row:
    symbol = name.partition(",")[0].title().replace("_", "")
    op = own(workloads.ops())
    functions = {
        FERRULE: op,
        JNP: twin,
        TUNED: partial(handlers.tuned(symbol, jax.eval_shape(op, *inputs)), **attributes),
        UNSAFE: own(workloads.ops(safe=False)),
    }
    contenders = {label: jitted(function, *inputs) for label, function in functions.items()}
    targets = {JNP: 1, TUNED: 0.9, UNSAFE: 1 / 1.15}
    return Row(name, contenders, targets, tolerance=tolerance, headline=True)


def _terrain_row(name: str, twin: Function, *shared: jax.Array) -> Row:
    land = terrain.jacksboro_fault()
    cell = {"dx": land.dx, "dy": land.dy}
    axes = (*(None for _ in shared), 0, 0)
    return _row(
        f"{name}, 6 suns on 344x403",
        lambda ops: jax.vmap(partial(getattr(ops, name), **cell), axes),
        jax.vmap(partial(twin, **cell), axes),
        *shared,
        *terrain.winter_sun(terrain.HOURS),
        tolerance=1e-3,
        **{key: np.float32(value) for key, value in cell.items()},
    )


def _escape_jnp(re: jax.Array, im: jax.Array) -> jax.Array:
    def step(_: int, state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        x, y, count = state
        return x * x - y * y + re, 2 * x * y + im, count + (x * x + y * y <= 4)

    return jax.lax.fori_loop(0, 256, step, (0 * re, 0 * re, jnp.zeros(re.shape, jnp.int32)))[2]


def _escape_row() -> Row:
    re, im = jnp.meshgrid(jnp.linspace(-2, 0.6, 512), jnp.linspace(-1.2, 1.2, 512))
    row = _row("escape, 512x512, loops exit on data", lambda ops: ops.escape, _escape_jnp, re, im)
    # Rounding changes the count of a few points on the set's edge, so compare the mean.
    means = [float(run().mean()) for run in row.contenders.values()]
    assert max(means) - min(means) < 1e-3 * means[0], means
    return replace(row, incomparable=(JNP, TUNED))


def rows() -> Iterator[Row]:
    inputs = workloads.kepler_inputs()
    yield _row("kepler, 2^19", lambda ops: ops.kepler, workloads.kepler_jnp, *inputs)
    inputs = workloads.rms_norm_inputs()
    yield _row("rms_norm, 1024x1024", lambda ops: ops.rms_norm, workloads.rms_norm_jnp, *inputs)
    yield _row(
        "index_add, 100,000x32 into 4,096",
        lambda ops: partial(ops.index_add, n=workloads.TABLE_ROWS),
        workloads.index_add_jnp,
        *workloads.index_add_inputs(),
    )
    height = terrain.jacksboro_fault().height
    yield _terrain_row("hillshade", terrain.hillshade_jnp, height)
    yield _terrain_row("sunlight", terrain.sunlight_jnp, height, height.max())
    yield _escape_row()
    square = workloads.normal(1024, 1024)
    yield _row("softmax, 1024x1024, Team", lambda ops: ops.softmax, jax.nn.softmax, square)
    yield _row("laplace, 1024x1024, Index", lambda ops: ops.laplace, workloads.laplace_jnp, square)
