"""Everything that is private to JAX or varies with its version."""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from jax._src import core, dispatch, effects, mesh, xla_bridge
from jax._src.interpreters import partial_eval as _partial_eval
from jax._src.lax.control_flow import loops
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


@contextlib.contextmanager
def screening_ffi_registrations(accept: Callable[[str, Any], bool]) -> Iterator[None]:
    """Passes a CPU handler on to the running backend only if `accept(name, handler)`."""
    register = xla_client._custom_callback_handler["Host"]

    def screened(name: str, handler: Any, platform: str, api_version: int, traits: Any) -> None:
        if api_version != 1 or accept(name, handler):
            register(name, handler, platform, api_version, traits)

    xla_client._custom_callback_handler["Host"] = screened
    try:
        yield
    finally:
        xla_client._custom_callback_handler["Host"] = register


def key_implementation(key_dtype: Any) -> Any:
    return key_dtype._impl


abstract_token = core.abstract_token
concrete_mesh = mesh.get_concrete_mesh
is_eager = core.trace_state_clean
partial_eval: Any = _partial_eval


def register_ordered_effect(kind: type[Any]) -> None:
    """Threads a token through its uses, on any number of devices, and lets it stand anywhere."""
    for kinds in (
        effects.ordered_effects,
        effects.shardable_ordered_effects,
        effects.lowerable_effects,
        effects.control_flow_allowed_effects,
        effects.custom_derivatives_allowed_effects,
        effects.remat_allowed_effects,
        effects.partial_eval_kept_effects,
    ):
        kinds.add_type(kind)


def wait_for_effect(effect: Any) -> None:
    """Raises its error, if it has one. Later effects then start afresh."""
    token = dispatch.runtime_tokens.current_tokens.get(effect)
    try:
        if token is not None:
            token.block_until_ready()
    except RuntimeError:
        del dispatch.runtime_tokens.current_tokens[effect]
        dispatch.runtime_tokens.output_runtime_tokens.clear()
        raise


def let_barrier_clear_failures() -> None:
    """Older JAX keeps a failed token after reporting it, and all later effects fail with it."""
    tokens: Any = dispatch.RuntimeTokenSet
    original = tokens.block_until_ready

    def block_until_ready(self: Any) -> None:
        try:
            original(self)
        except RuntimeError:
            self.clear()
            raise

    tokens.block_until_ready = block_until_ready


def replace_scan_hoisting(wrap: Callable[[Any], Any]) -> None:
    loops._scan_known_hoisting = wrap(loops._scan_known_hoisting)


def with_mapped_axis(aval: Any, axis: Any) -> Any:
    """The abstract value of `vmap`'s result, given a member's and the data of the axis."""
    return core.unmapped_aval(axis.size, 0, aval, axis.explicit_mesh_axis)
