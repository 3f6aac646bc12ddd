"""Registers the runtime's handlers with JAX, and lets `export` store calls of them."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import jax

from ferrule import _runtime
from ferrule._jax import compat, registration
from ferrule._jax.sharding import partitioner
from ferrule._programs.instance import SIMULATOR
from ferrule._simulator.registry import register_handlers

TARGET = "ferrule"
# The same on CUDA, for calls that XLA may record into a graph: that is a trait of a target.
RECORDABLE_TARGET = "ferrule_recordable"
# Both again, for JAX's CPU device, where the CUDA simulator stands between XLA and the handlers.
SIMULATED_TARGETS = {TARGET: "ferrule_simulated", RECORDABLE_TARGET: "ferrule_simulated_recordable"}

_lock = threading.Lock()
_unregistered = dict(SIMULATED_TARGETS)


def _register_targets() -> None:
    """Starts no backend. If XLA refuses a target, the calls that need it say so."""
    with registration.attempt(TARGET, "cpu"):
        handlers, state = _runtime.target("cpu")
        registration.register_for_cpu(TARGET, handlers, {f"{TARGET}.cpu.site": state})
    handlers, state = _runtime.target("cuda")
    registration.register_for_cuda(TARGET, handlers, {f"{TARGET}.cuda.site": state})
    handlers, _ = _runtime.target("cuda", recordable=True)
    registration.register_for_cuda(RECORDABLE_TARGET, handlers, {})
    # With jaxlib's own compiler, and with each plugin's as it is loaded.
    partitioner.register(None)
    compat.for_each_plugin(partitioner.register)


def register_simulated_targets() -> None:
    """Loads the simulator, which no other op needs."""
    with _lock:
        for target, name in list(_unregistered.items()):
            handlers, state = _runtime.target(SIMULATOR, recordable=target == RECORDABLE_TARGET)
            register = registration.attempt(name, SIMULATOR)(registration.register_for_cpu)
            register_handlers(name, handlers, state["type_info"], register)
            del _unregistered[target]


def export(
    jitted: Any, *, disabled_checks: Sequence[jax.export.DisabledSafetyCheck] = (), **options: Any
) -> Callable[..., jax.export.Exported]:
    """`jax.export.export`, with its safety check waived for Ferrule's ops and no others.

    The result names its ops and does not hold their code: a process that runs it must first load
    the same sources with the same options, or the same bundle.
    """
    targets = (TARGET, RECORDABLE_TARGET, partitioner.SHARDED_TARGET, *SIMULATED_TARGETS.values())
    waived = [jax.export.DisabledSafetyCheck.custom_call(target) for target in targets]
    return jax.export.export(jitted, disabled_checks=(*disabled_checks, *waived), **options)


# A stored program may be called before any op is loaded, and must then say which one it lacks.
_register_targets()
