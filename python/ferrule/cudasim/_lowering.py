"""Leads the calls that a package makes for CUDA to the simulator's targets on the CPU."""

import functools
from typing import Any

from jaxlib.mlir import ir

from ferrule._jax import compat, legacy
from ferrule._jax.registration import register_for_cpu
from ferrule._simulator import registry


@functools.cache
def adapt_lowering() -> None:
    compat.lower_for_cpu_as_for_cuda(lambda module: module.operation.walk(_adapt))


def _adapt(op: Any) -> Any:
    if op.name == "stablehlo.custom_call":
        name = op.attributes["call_target_name"].value
        if name not in registry.sources and name not in compat.registered_ffi_targets("Host"):
            registry.adopt(name, _exported(name), register_for_cpu)
        if name in registry.sources:
            with op.context:
                legacy.make_typed(op, legacy.typed_config(op))
    return ir.WalkResult.ADVANCE


def _exported(name: str) -> str:
    """The symbol behind a registration for CUDA, if its library tells."""
    from ferrule import _probe  # Most programs simulate nothing, and need not load it.

    waiting = compat.waiting_ffi_targets("CUDA") + compat.waiting_ffi_targets("cuda")
    handler = next((entry[1] for entry in waiting if entry[0] == name), None)
    capsule = handler.get("execute") if isinstance(handler, dict) else handler
    return _probe.symbol_in(capsule) if capsule else ""
