"""How time follows the size of the data."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from benchmarks import workloads
from benchmarks.harness import FERRULE, Row, jitted


def _growth_row(name: str, op: Callable[..., Any], inputs: Callable[[int], Any], size: int) -> Row:
    contenders = {FERRULE: jitted(op, *inputs(10 * size)), "a tenth": jitted(op, *inputs(size))}
    return Row(f"{name}, 10x the data", contenders, {"a tenth": 1 / 12}, incomparable=("a tenth",))


def _rows(count: int) -> tuple[jax.Array]:
    return (workloads.normal(count, 8),)


def rows() -> Iterator[Row]:
    ops = workloads.ops()
    yield _growth_row("kepler", ops.kepler, workloads.kepler_inputs, 1 << 19)
    index_add = partial(ops.index_add, n=workloads.TABLE_ROWS)
    yield _growth_row("index_add", index_add, workloads.index_add_inputs, 400_000)
    gradient = jax.grad(lambda x: jnp.sum(ops.lengths(x) ** 2))
    yield _growth_row("gradient through row pointers", gradient, _rows, 20_000)
