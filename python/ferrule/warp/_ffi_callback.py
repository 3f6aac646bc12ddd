"""`register_ffi_callback`: `ferrule.register_callback`, with buffers as Warp's users know them."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from ferrule._callbacks.context import Context
from ferrule._callbacks.targets import register_callback
from ferrule.warp._devices import is_supported, place_of


class HostBuffer(np.ndarray[Any, Any]):
    """A NumPy view whose `data` is its address, as it is for a buffer on CUDA."""

    @property
    def data(self) -> int:  # type: ignore[override]
        return int(self.ctypes.data)


def register_ffi_callback(
    name: str, func: Callable[..., Any], graph_compatible: bool = True
) -> None:
    """Registers `func(inputs, outputs, attrs, ctx)` for `jax.ffi.ffi_call`, on the CPU and CUDA.

    Buffers have `shape`, `dtype` and `data`, and go straight into `wp.launch`, whose default
    device and stream are those of the call. `graph_compatible` lets XLA record the call into a
    CUDA graph; it means nothing on the CPU.
    """
    if not callable(func):
        raise TypeError(f"register_ffi_callback: func must be a function, got {func!r}")

    def callback(inputs: list[Any], outputs: list[Any], attrs: Any, ctx: Context) -> None:
        if ctx.platform == "cpu":
            inputs, outputs = _on_host(inputs), _on_host(outputs)
        # The function may well use another library on a device that Warp cannot.
        with place_of(ctx).as_default() if is_supported(ctx) else contextlib.nullcontext():
            func(inputs, outputs, attrs, ctx)

    register_callback(name, callback, graph_compatible=graph_compatible)


def _on_host(views: list[Any]) -> list[Any]:
    return [view if view is None else view.view(HostBuffer) for view in views]
