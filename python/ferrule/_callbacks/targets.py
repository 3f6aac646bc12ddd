"""`register_callback`: a Python function as a named target of `jax.ffi.ffi_call`."""

import threading
from collections.abc import Callable
from typing import Any

import jax

from ferrule._callbacks.context import Context
from ferrule._callbacks.native import trampoline
from ferrule._jax.barriers import protect_ffi_calls
from ferrule._jax.registration import register_for_cpu, register_for_cuda

Handler = Callable[[list[Any], list[Any], dict[str, Any], Context], Any]

# For each name, whether it is compatible with graphs, and a list that holds its function.
_targets: dict[str, tuple[bool, list[Handler]]] = {}
_registering = threading.RLock()  # Calls never take it.


def register_callback(name: str, fn: Handler, *, graph_compatible: bool = False) -> None:
    """Registers `fn(inputs, outputs, attrs, ctx)` for `jax.ffi.ffi_call`, on the CPU and CUDA.

    `inputs` and `outputs` are lists of views of XLA's buffers, valid until `fn` returns. An output
    starts at zero, unless it is aliased to an input. `attrs` holds the call's keywords, and `ctx`
    has `platform`, `device` and `stream`. Registering a name again replaces its function, in
    programs that are already compiled too.

    `graph_compatible` lets XLA record the call into a CUDA graph and replay that without running
    `fn`, which must then do nothing but queue work on `ctx.stream`.
    """
    if not isinstance(name, str):
        raise TypeError(f"register_callback: name must be a str, got {type(name).__name__}")
    if not name or name.startswith("$") or not name.isprintable():
        raise ValueError(
            f"register_callback: name must be printable text that does not start with '$', "
            f"got {name!r}"
        )
    if not callable(fn):
        raise TypeError(
            f"register_callback: {name}: fn must be a function of (inputs, outputs, attrs, ctx), "
            f"got {type(fn).__name__}"
        )
    graph_compatible = bool(graph_compatible)
    with _registering:
        if name not in _targets:
            _targets[name] = graph_compatible, _add(name, [fn], graph_compatible)
        was_compatible, cell = _targets[name]
        if was_compatible != graph_compatible:
            raise ValueError(
                f"register_callback: {name} has graph_compatible={was_compatible}, which "
                "XLA does not let a target change; use another name"
            )
        cell[0] = fn


def _add(name: str, cell: list[Handler], graph_compatible: bool) -> list[Handler]:
    try:
        for cuda, register in ((False, register_for_cpu), (True, register_for_cuda)):
            register(name, trampoline.add_target(name, cuda, graph_compatible, cell), {})
    except jax.errors.JaxRuntimeError as error:
        raise ValueError(
            f"register_callback: XLA refused the name {name!r}; choose another: {error}"
        ) from None
    protect_ffi_calls(name)
    return cell
