"""Kernels of other shapes, and how time follows the size of the data."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from benchmarks import handlers, workloads
from benchmarks.harness import FERRULE, JNP, TUNED, Row, jitted


def _escape_jnp(re: jax.Array, im: jax.Array) -> jax.Array:
    def step(_: int, state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        x, y, count = state
        return x * x - y * y + re, 2 * x * y + im, count + (x * x + y * y <= 4)

    return jax.lax.fori_loop(0, 256, step, (0 * re, 0 * re, jnp.zeros(re.shape, jnp.int32)))[2]


def laplace_jnp(f: jax.Array) -> jax.Array:
    return f[:-2, 1:-1] + f[2:, 1:-1] + f[1:-1, :-2] + f[1:-1, 2:] - 4 * f[1:-1, 1:-1]


def _row(name: str, op: Callable[..., Any], twin: Callable[..., Any], *inputs: jax.Array) -> Row:
    tuned = handlers.tuned(op.__name__.title(), jax.eval_shape(op, *inputs))
    functions = {FERRULE: op, JNP: twin, TUNED: tuned}
    contenders = {label: jitted(function, *inputs) for label, function in functions.items()}
    return Row(f"{op.__name__}, {name}", contenders, {JNP: 1})


def _escape_row() -> Row:
    re, im = jnp.meshgrid(jnp.linspace(-2, 0.6, 512), jnp.linspace(-1.2, 1.2, 512))
    row = _row("512x512, loops exit on data", workloads.ops().escape, _escape_jnp, re, im)
    # Rounding changes the count of a few points on the set's edge, so compare the mean.
    means = [float(run().mean()) for run in row.contenders.values()]
    assert max(means) - min(means) < 1e-3 * means[0], means
    return Row(row.name, row.contenders, row.targets, incomparable=(JNP, TUNED))


def _growth_row(name: str, op: Callable[..., Any], inputs: Callable[[int], Any], size: int) -> Row:
    contenders = {FERRULE: jitted(op, *inputs(10 * size)), "a tenth": jitted(op, *inputs(size))}
    return Row(f"{name}, 10x the data", contenders, {"a tenth": 1 / 12}, incomparable=("a tenth",))


def _rows(count: int) -> tuple[jax.Array]:
    return (workloads.normal(count, 8),)


def rows() -> Iterator[Row]:
    ops = workloads.ops()
    yield _escape_row()
    yield _row("1024x1024, Team", ops.softmax, jax.nn.softmax, workloads.normal(1024, 1024))
    yield _row("1024x1024, Index", ops.laplace, laplace_jnp, workloads.normal(1024, 1024))
    yield _growth_row("kepler", ops.kepler, workloads.kepler_inputs, 1 << 19)
    index_add = partial(ops.index_add, n=workloads.TABLE_ROWS)
    yield _growth_row("index_add", index_add, workloads.index_add_inputs, 400_000)
    gradient = jax.grad(lambda x: jnp.sum(ops.lengths(x) ** 2))
    yield _growth_row("gradient through row pointers", gradient, _rows, 20_000)
