"""What it costs to call Python, and Warp, from a compiled program."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
import warp as wp
from jax.experimental.buffer_callback import buffer_callback

import ferrule
import ferrule.warp
from benchmarks import workloads
from benchmarks.harness import FERRULE, WARP, Row, in_loop

wp.config.log_level = wp.LOG_WARNING
Floats = wp.array[float]

_BUFFER_CALLBACK = "buffer_callback"
_PYTHON_CALLS = 4_000
_WARP_CALLS = 400


@ferrule.callback(x=ferrule.In("n"), y=ferrule.Out("n"))
def _declared(x: np.ndarray, y: np.ndarray) -> None:
    np.add(x, 1, out=y)


def _registered(inputs: Any, outputs: Any, attrs: Any, ctx: Any) -> None:
    np.add(inputs[0], 1, out=outputs[0])


def _on_buffers(ctx: Any, y: Any, x: Any) -> None:
    np.add(np.asarray(x), 1, out=np.asarray(y))


@wp.kernel(enable_backward=False)
def _shift(x: Floats, by: float, y: Floats) -> None:
    i = wp.tid()
    y[i] = x[i] + by


def _launch_shift(x: Floats, by: float, y: Floats) -> None:
    wp.launch(_shift, dim=x.shape, inputs=[x, by], outputs=[y])


def _row(
    name: str, other: str, ours: Callable[..., Any], theirs: Callable[..., Any], calls: int
) -> Row:
    x = workloads.normal(16)
    contenders = {FERRULE: in_loop(ours, x, calls), other: in_loop(theirs, x, calls)}
    return Row(f"{name}, each call in a loop", contenders, {other: 1}, calls=calls)


def _by_one(function: Callable[..., Any]) -> Callable[[jax.Array], jax.Array]:
    return lambda x: function(x, 1.0)[0]


def rows() -> Iterator[Row]:
    result = jax.ShapeDtypeStruct((16,), np.float32)
    theirs = buffer_callback(_on_buffers, result)
    yield _row("@ferrule.callback", _BUFFER_CALLBACK, _declared, theirs, _PYTHON_CALLS)

    ferrule.register_callback("benchmark_add_one", _registered)
    ours = jax.ffi.ffi_call("benchmark_add_one", result)
    yield _row("register_callback", _BUFFER_CALLBACK, ours, theirs, _PYTHON_CALLS)

    kernels = _by_one(ferrule.warp.jax_kernel(_shift)), _by_one(wp.jax_kernel(_shift))
    yield _row("Warp kernel", WARP, *kernels, _WARP_CALLS)

    callables = ferrule.warp.jax_callable(_launch_shift), wp.jax_callable(_launch_shift)
    yield _row("Warp callable", WARP, *map(_by_one, callables), _WARP_CALLS)
