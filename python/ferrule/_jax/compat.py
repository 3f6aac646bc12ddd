"""Everything that is private to JAX or varies with its version."""

from collections.abc import Callable
from functools import partial
from typing import Any

from jax._src import core, xla_bridge
from jaxlib import xla_client

HloSharding = xla_client.HloSharding
OpSharding = xla_client.OpSharding


def registered_ffi_targets(platform: str) -> dict[str, Any]:
    """What XLA knows by name: a dict of stages for an FFI handler, a capsule for a legacy call."""
    try:
        return dict(xla_client.custom_call_targets(platform))
    except RuntimeError:  # There is no such platform.
        return {}


def trace_settings(trace: Any) -> list[tuple[Any, Any]]:
    """The thread-local settings, and their values, that make `trace` the current one.

    `set_current_trace` sets the same, but takes longer than all the rest of a callback.
    """
    return [(core.trace_state, trace._weakref), (core.trace_state_strong_ref, trace)]


def waiting_ffi_targets(platform: str) -> list[tuple[str, Any, int, Any]]:
    """JAX's own list of the (name, handler, API version, traits) that wait for a backend."""
    name = xla_client.xla_platform_names.get(platform, platform)
    return xla_client._custom_callback.get(name, [])  # type: ignore[no-any-return]


def register_ffi_target_now(name: str, stages: dict[str, Any]) -> None:
    """Registers a CPU handler with XLA even if the backend has not started."""
    xla_client._xla.register_custom_call_target(name, stages, "Host", 1, 0)


def register_partitioner(
    target: str, partition: Callable[..., Any], infer_results: Callable[..., Any]
) -> None:
    """Registers with jaxlib's own compiler, and with each plugin's as it is loaded."""
    register = partial(
        xla_client.register_custom_call_partitioner,
        name=target,
        prop_user_sharding=lambda sharding, shape, config: sharding,
        partition=partition,
        infer_sharding_from_operands=infer_results,
    )
    register()
    xla_bridge.register_plugin_callbacks(register)


def key_implementation(key_dtype: Any) -> Any:
    return key_dtype._impl
