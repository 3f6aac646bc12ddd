"""Everything that is private to JAX or varies with its version."""

import contextlib
import functools
import importlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import jax
import jaxlib.version
from jax._src import config, core, dispatch, effects, mesh, pjit, xla_bridge
from jax._src.interpreters import mlir, partial_eval
from jax.extend.core import ClosedJaxpr, jaxprs_in_params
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


def register_ffi_target_now(name: str, stages: Any, **types: Any) -> None:
    """Registers a CPU handler, and the types of its state, even if the backend has not started."""
    for type_name, description in types.items():
        xla_client._xla.register_custom_type(type_name, description)
    xla_client._xla.register_custom_call_target(name, stages, "Host", 1, 0)


def register_partitioner(
    target: str, partition: Callable[..., Any], infer_results: Callable[..., Any], c_api: Any
) -> None:
    """Registers with a plugin's compiler, or with jaxlib's own if `c_api` is None."""
    xla_client.register_custom_call_partitioner(
        name=target,
        prop_user_sharding=lambda sharding, shape, config: sharding,
        partition=partition,
        infer_sharding_from_operands=infer_results,
        c_api=c_api,
    )


def transform_modules_for_several_cpus(name: str, transform: Callable[..., bytes | None]) -> None:
    """From JAX 0.10.2 on, has XLA pass it each optimised module if there are several CPUs."""

    @functools.cache
    def register() -> None:
        with contextlib.suppress(RuntimeError):  # JAX may have no CPU backend.
            if jax.device_count("cpu") > 1:
                xla = importlib.import_module("jax.extend.xla")
                xla.register_hlo_module_transformation(transform, name=name, platforms="cpu")

    if jaxlib.version.__version_info__ >= (0, 10, 2):
        # To ask for the devices any earlier would start the backends.
        jax.monitoring.register_scalar_listener(_listener(dispatch.BACKEND_COMPILE_EVENT, register))


def around_each_lowering(before: Callable[[], None], after: Callable[[], None]) -> None:
    """Of a whole module, on its thread. What `after` raises, the lowering raises."""
    lowering = dispatch.JAXPR_TO_MLIR_MODULE_EVENT
    jax.monitoring.register_scalar_listener(_listener(lowering, before))
    jax.monitoring.register_event_duration_secs_listener(_listener(lowering, after))


def _listener(wanted: str, function: Callable[[], None]) -> Callable[..., None]:
    return lambda event, *_, **__: function() if event == wanted else None


def common_lowering(primitive: Any) -> Callable[..., Any]:
    """The rule by which a primitive is lowered for every platform."""
    if primitive in mlir._platform_specific_lowerings["cuda"]:
        raise LookupError(f"{primitive} has a rule of its own for CUDA")
    return mlir._lowerings[primitive].rule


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


def lower_for_cpu_as_for_cuda(adapt: Callable[[Any], None]) -> None:
    """Lends the CPU the rules that only CUDA has, and passes each of its modules to `adapt`."""
    original, rules = mlir.lower_jaxpr_to_module, mlir._platform_specific_lowerings

    def lower(*args: Any, **options: Any) -> Any:
        if tuple(options["platforms"]) != ("cpu",):
            return original(*args, **options)
        for primitive in rules["cuda"].keys() - mlir._lowerings.keys():
            rules["cpu"].setdefault(primitive, rules["cuda"][primitive])
        lowered = original(*args, **options)
        adapt(lowered.module)
        return lowered

    mlir.lower_jaxpr_to_module = lower


def before_first_runs(look: Callable[[Any, Sequence[Any], str], None]) -> None:
    """Shows a jaxpr, its arguments and its name before `jit`, or an eager call, first runs it."""
    original = pjit._pjit_call_impl_python

    def run(*args: Any, **params: Any) -> Any:
        look(params["jaxpr"], args, params["name"])
        return original(*args, **params)

    pjit._pjit_call_impl_python = run


def local_devices(platform: str | None) -> list[Any]:
    """None where JAX lacks the platform."""
    try:
        return list(jax.local_devices(backend=platform))
    except RuntimeError:
        return []


def spec_of(aval: Any) -> tuple[Any, ...]:
    """Its `PartitionSpec`'s entry for each axis. JAX 0.10.0 has no attribute for them."""
    return tuple(getattr(aval.sharding.spec, "partitions", aval.sharding.spec))


abstract_token = core.abstract_token
concrete_mesh = mesh.get_concrete_mesh
# Calls a function as `function(c_api=...)` for each of JAX's plugins, as soon as all are loaded.
for_each_plugin = xla_bridge.register_plugin_callbacks
is_eager = core.trace_state_clean


def nested_equations(equations: Iterable[Any]) -> Iterator[Any]:
    """Each equation, followed by those of the jaxprs in it."""
    for equation in equations:
        yield equation
        for inner in jaxprs_in_params(equation.params):
            yield from nested_equations(inner.eqns)


def register_ordered_effect(kind: type[Any]) -> None:
    """Threads a token through its uses, on any number of devices, and lets it stand anywhere."""
    for kinds in sets_of_ordered_effects():
        kinds.add_type(kind)


def sets_of_ordered_effects() -> tuple[Any, ...]:
    return (
        effects.ordered_effects,
        effects.shardable_ordered_effects,
        effects.lowerable_effects,
        effects.control_flow_allowed_effects,
        effects.custom_derivatives_allowed_effects,
        effects.remat_allowed_effects,
        effects.partial_eval_kept_effects,
    )


def wait_for_effect(effect: Any, tokens: Any = None) -> None:
    """Raises its error, if it has one. Later effects then start afresh."""
    tokens = tokens or dispatch.runtime_tokens
    token = tokens.current_tokens.get(effect)
    try:
        if token is not None:
            token.block_until_ready()
    except RuntimeError:
        del tokens.current_tokens[effect]
        tokens.output_runtime_tokens.clear()
        raise


def barrier_forgets_failure(effect: Any) -> bool:
    """Whether `jax.effects_barrier` drops the token of `effect` once it has raised its error."""

    class Failed:
        def block_until_ready(self) -> None:
            raise jax.errors.JaxRuntimeError("a trial")

    tokens: Any = type(dispatch.runtime_tokens)()
    tokens.set_token_result(effect, Failed())
    with contextlib.suppress(jax.errors.JaxRuntimeError):
        tokens.block_until_ready()
        return False
    return effect not in tokens.current_tokens


def let_barrier_forget_failure(effect: Any) -> None:
    """Of `effect` alone: while no token of it has failed, the barrier does what it did."""
    kind: Any = type(dispatch.runtime_tokens)
    original = kind.block_until_ready

    def block_until_ready(tokens: Any) -> None:
        wait_for_effect(effect, tokens)
        original(tokens)

    kind.block_until_ready = block_until_ready


def tracing_modes() -> tuple[Any, ...]:
    """The settings that choose between JAX's implementations of a transformation."""
    names = ("remat3", "scan3", "custom_vjp3", "custom_jvp3", "use_direct_linearize")
    return tuple(getattr(jax.config, f"jax_{name}", None) for name in names)


def using_remat3() -> contextlib.AbstractContextManager[Any]:
    return config.remat3(True) if hasattr(config, "remat3") else contextlib.nullcontext()


def using_finished_scan() -> contextlib.AbstractContextManager[Any]:
    """Up to JAX 0.12.2, the scan of `jax_scan3` refuses to be differentiated in reverse."""
    return config.scan3(False) if jax.__version_info__ <= (0, 12, 2) else contextlib.nullcontext()


# What follows imports late, so that a JAX which lacks a part still runs ops that are not effects.


def use_classic_remat_for(effect: Any) -> None:
    """Under `jax_remat3`, a checkpoint of a body with `effect` becomes one of the other kind."""
    from jax._src import ad_checkpoint

    kind: Any = ad_checkpoint.RematTraced
    original = kind.__call__

    def call(remat: Any, *operands: Any) -> Any:
        if effect not in remat.jaxpr.effects:
            return original(remat, *operands)
        prevent_cse = getattr(remat, "prevent_cse", True)
        body, constants = partial_eval.separate_consts(remat.jaxpr)
        return ad_checkpoint.remat_p.bind(
            *constants,
            *operands,
            jaxpr=getattr(body, "jaxpr", body),
            prevent_cse=prevent_cse if isinstance(prevent_cse, bool) else True,
            differentiated=False,
            policy=remat.policy,
        )

    kind.__call__ = call


def save_results_in_remat3(effect: Any) -> None:
    """What `jax_remat3` meets of `effect`, it runs in the forward pass alone and saves."""
    kind: Any = importlib.import_module("jax._src.interpreters.remat").RematTrace
    original, original_jvp = kind.process_primitive, kind.process_custom_jvp_call

    def forward(trace: Any, primitive: Any, tracers: Sequence[Any], params: Any) -> Any:
        with core.set_current_trace(trace.parent_trace):
            return primitive.bind(*(trace.to_val_tracer_pair(x)[0] for x in tracers), **params)

    def process(trace: Any, primitive: Any, tracers: Sequence[Any], params: Any) -> Any:
        _, has = primitive.abstract_eval(*map(jax.typeof, tracers), **params)
        return (forward if effect in has else original)(trace, primitive, tracers, params)

    def process_jvp(trace: Any, call: Any, body: Any, rule: Any, tracers: Any, **more: Any) -> Any:
        if effect in jax.make_jaxpr(body.call_wrapped)(*map(jax.typeof, tracers)).effects:
            return forward(trace, call, tracers, {"subfuns": (body, rule), **more})
        return original_jvp(trace, call, body, rule, tracers, **more)

    kind.process_primitive, kind.process_custom_jvp_call = process, process_jvp


def show_through_custom_vjp3(effect: Any) -> None:
    """In JAX 0.10, the `custom_vjp` of `jax_custom_vjp3` claims to have no effects."""
    kind = importlib.import_module("jax._src.hijax").CustomVJPTraced
    kind.effects = property(lambda call: frozenset({effect} & call.traced.jaxpr.effects))


def keep_in_scan(effect: Any) -> None:
    """Differentiating a `scan` hoists what is the same in each step, where it would run once."""
    loops: Any = importlib.import_module("jax._src.lax.control_flow.loops")
    original = loops._scan_known_hoisting

    def hoist(body: Any, constants: Any, residuals: int, *more: Any) -> Any:
        if effect not in body.effects:
            return original(body, constants, residuals, *more)
        return body, list(constants), [False] * residuals, []

    loops._scan_known_hoisting = hoist


def partial_eval_rules() -> Any:
    """For each primitive, how it splits into what is known now and what is staged for later."""
    return partial_eval.custom_partial_eval_rules


def checkpoint_rules() -> Any:
    """For each primitive, how a checkpoint splits it into the forward pass and the backward one."""
    return partial_eval.partial_eval_jaxpr_custom_rules


def split_without_saving(jaxpr: Any, unknown: Sequence[bool]) -> tuple[Any, Any, list[bool], int]:
    """Splits as a checkpoint does, and counts the results of effects that must be saved.

    Gives the part that needs no `unknown` input, a part that takes those saved values and all
    inputs to all outputs, which of the outputs are unknown, and that count.
    """
    now, later, unknown_outputs, _, saved = partial_eval.partial_eval_jaxpr_custom(
        jaxpr.jaxpr, unknown, True, False, True, jax.checkpoint_policies.nothing_saveable
    )
    return ClosedJaxpr(now, jaxpr.consts), ClosedJaxpr(later, jaxpr.consts), unknown_outputs, saved
