"""Registers the runtime's handlers with JAX."""

import threading

import jax

from ferrule import _runtime
from ferrule._jax.sharding import partitioner
from ferrule._programs.instance import SIMULATOR
from ferrule._simulator.registry import register_handlers

TARGET = "ferrule"
# The same on CUDA, for calls that XLA may record into a graph: that is a trait of a target.
RECORDABLE_TARGET = "ferrule_recordable"
# Both again, for JAX's CPU device, where the CUDA simulator stands between XLA and the handlers.
SIMULATED_TARGETS = {TARGET: "ferrule_simulated", RECORDABLE_TARGET: "ferrule_simulated_recordable"}

_XLA_PLATFORMS = {"cpu": "cpu", "cuda": "CUDA"}

_registered = threading.Event()
_simulated = threading.Event()
_lock = threading.Lock()


def register_targets() -> None:
    """Starts no backend: JAX holds a registration back until its platform is there."""
    with _lock:
        if _registered.is_set():
            return
        for platform, xla_platform in _XLA_PLATFORMS.items():
            handlers, state = _runtime.target(platform)
            jax.ffi.register_ffi_type(f"{TARGET}.{platform}.site", state, platform=xla_platform)
            jax.ffi.register_ffi_target(TARGET, handlers, platform=xla_platform)
        handlers, _ = _runtime.target("cuda", recordable=True)
        jax.ffi.register_ffi_target(RECORDABLE_TARGET, handlers, platform=_XLA_PLATFORMS["cuda"])
        partitioner.register()
        _registered.set()


def register_simulated_targets() -> None:
    """Loads the simulator, which no other op needs."""
    with _lock:
        if _simulated.is_set():
            return
        for target, name in SIMULATED_TARGETS.items():
            handlers, state = _runtime.target(SIMULATOR, recordable=target == RECORDABLE_TARGET)
            register_handlers(name, handlers, state["type_info"])
        _simulated.set()
