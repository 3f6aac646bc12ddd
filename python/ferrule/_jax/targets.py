"""Registers the runtime's handlers with JAX."""

import threading
from collections.abc import Mapping
from functools import partial
from typing import Any

from ferrule import _runtime
from ferrule._jax import registration
from ferrule._jax.sharding import partitioner
from ferrule._programs.instance import SIMULATOR
from ferrule._simulator.registry import register_handlers

TARGET = "ferrule"
# The same on CUDA, for calls that XLA may record into a graph: that is a trait of a target.
RECORDABLE_TARGET = "ferrule_recordable"
# Both again, for JAX's CPU device, where the CUDA simulator stands between XLA and the handlers.
SIMULATED_TARGETS = {TARGET: "ferrule_simulated", RECORDABLE_TARGET: "ferrule_simulated_recordable"}

_registered = threading.Event()
_simulated = threading.Event()
_lock = threading.Lock()


def register_targets() -> None:
    """Starts no backend. If XLA refuses a target, the calls that need it say so."""
    with _lock:
        if _registered.is_set():
            return
        registration.attempt(TARGET, "cpu", _register_for_cpu)
        handlers, state = _runtime.target("cuda")
        registration.register_for_cuda(TARGET, handlers, {f"{TARGET}.cuda.site": state})
        handlers, _ = _runtime.target("cuda", recordable=True)
        registration.register_for_cuda(RECORDABLE_TARGET, handlers, {})
        partitioner.register()
        _registered.set()


def register_simulated_targets() -> None:
    """Loads the simulator, which no other op needs."""
    with _lock:
        if _simulated.is_set():
            return
        for target, name in SIMULATED_TARGETS.items():
            handlers, state = _runtime.target(SIMULATOR, recordable=target == RECORDABLE_TARGET)
            register_handlers(name, handlers, state["type_info"], _register_for_simulator)
        _simulated.set()


def _register_for_cpu() -> None:
    handlers, state = _runtime.target("cpu")
    registration.register_for_cpu(TARGET, handlers, {f"{TARGET}.cpu.site": state})


def _register_for_simulator(name: str, handlers: Any, types: Mapping[str, Any]) -> None:
    registration.attempt(
        name, SIMULATOR, partial(registration.register_for_cpu, name, handlers, types)
    )
