"""Compiles a function with each FFI call sent to the checker's proxy instead of its handler.

The calls are found in StableHLO, so those that lowering rules make are found too.
"""

import contextlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
from jaxlib.mlir import ir

from ferrule import _probe
from ferrule._check import devices, own_ops, targets
from ferrule._check.calls import Site
from ferrule._check.children import Lab
from ferrule._check.rules import Rule
from ferrule._check.tracing import NOTE, PROXY_TARGET, TAP, mark, opaque_p
from ferrule._jax import compat, legacy

SITE = "ferrule_check_site"
# These are replaced by nothing, but what they are given counts as a result of the program.
SINK = "ferrule_check_sink"
_JAX_CALLBACKS = ("xla_ffi_python_cpu_callback", "xla_ffi_partitioned_python_cpu_callback")


@dataclass(frozen=True)
class Program:
    """A compiled function whose FFI calls all go to the proxy."""

    compiled: Any
    constants: list[Any]
    sites: list[Site]
    rules: list[Rule]
    lost: list[Site]  # calls that are in the jaxpr but not in the CPU's program
    may_fail: bool  # An error would not block other devices or spoil JAX's effect tokens.


def build(
    lab: Lab, closed: Any, args: Sequence[Any], *, as_written: bool = True, find_rules: bool = False
) -> Program:
    """With `as_written`, every call is made. Otherwise JAX and XLA optimise as they always do."""
    jax.ffi.register_ffi_target(PROXY_TARGET, jax.ffi.pycapsule(_probe.PROXY), platform="cpu")
    jaxpr, notes, rules = mark(closed.jaxpr, lab.callbacks, find_rules)
    refs = [isinstance(constant, jax.Ref) for constant in closed.consts]
    constants = [on_cpu(c[...] if ref else c) for c, ref in zip(closed.consts, refs, strict=True)]

    def body(*values: Any) -> list[Any]:
        # The caller's mutable arrays are copied.
        own = [jax.new_ref(v) if ref else v for v, ref in zip(values, refs, strict=False)]
        results = jax.core.eval_jaxpr(jaxpr, own, *values[len(own) :])
        arrays = (r for r in results if isinstance(jax.typeof(r), jax.core.ShapedArray))
        # One more result gives even a program that has none something to wait for.
        return [*map(_without_keys, arrays), jnp.zeros((), bool)]

    def opaque(*values: Any) -> Any:
        return opaque_p.bind(*values, body=jax.make_jaxpr(body)(*values))

    lowered = None
    if as_written:
        # Mutable arrays need passes that cannot see into it. Other errors recur below.
        with contextlib.suppress(Exception):
            lowered = jax.jit(opaque, keep_unused=True).lower(*constants, *args)
    if lowered is None:
        lowered = jax.jit(body, keep_unused=True).lower(*constants, *args)
    module: Any = lowered.compiler_ir("stablehlo")
    attributes = module.operation.attributes
    partitions = ir.IntegerAttr(attributes["mhlo.num_partitions"]).value
    with module.context, ir.Location.unknown():
        if partitions > 1:
            devices.declare_mesh(module, partitions)
            for op, _ in list(_custom_calls(module)):
                devices.expand_stand_in(op)
        sites, noted = _redirect(lab, module, notes, as_written, partitions > 1)
    lost = [note for index, note in enumerate(notes) if index not in noted]
    may_fail = partitions == 1 and not closed.effects
    compiled = lowered.compile()
    if partitions > 1:
        _refuse_escaped_calls(compiled.as_text() or "")
    return Program(compiled, constants, sites, rules, lost, may_fail)


def _refuse_escaped_calls(text: str) -> None:
    """An unknown partitioner may have added calls, which must not run here."""
    called = set(re.findall(r'custom_call_target="([^"]*)"', text))
    handlers = compat.registered_ffi_targets("Host").keys() - {PROXY_TARGET, *_JAX_CALLBACKS}
    if escaped := called & handlers:
        raise NotImplementedError(f"a partitioner adds calls of {', '.join(sorted(escaped))}")


def on_cpu(value: Any) -> Any:
    if isinstance(value, jax.Array) and any(d.platform != "cpu" for d in value.devices()):
        return jax.device_put(value, jax.devices("cpu")[0])
    return value


def _without_keys(value: Any) -> Any:
    is_key = jnp.issubdtype(jax.typeof(value).dtype, jax.dtypes.prng_key)
    return jax.random.key_data(value) if is_key else value


def _custom_calls(module: Any) -> Iterator[tuple[Any, bool]]:
    """Each custom call that `main` can reach, and whether it is inside a `shard_map`."""
    tops = (each.operation for each in module.body.operations)
    functions = {op.attributes["sym_name"].value: op for op in tops if op.name == "func.func"}

    def walk(parent: Any, manual: bool) -> Iterator[tuple[Any, bool]]:
        blocks = (block for region in parent.regions for block in region.blocks)
        for op in (each.operation for block in blocks for each in block.operations):
            if op.name == "stablehlo.custom_call":
                yield op, manual
            for key in ("callee", "decomposition"):
                if key in op.attributes and (name := op.attributes[key].value) in functions:
                    yield from walk(functions.pop(name), manual)
            yield from walk(op, manual or op.name == "sdy.manual_computation")

    return walk(functions.pop("main"), False)


def _redirect(
    lab: Lab, module: Any, notes: list[Site], as_written: bool, several_devices: bool
) -> tuple[list[Site], set[int]]:
    registered = compat.registered_ffi_targets("Host")
    sites: list[Site] = []
    noted = set()
    for op, manual in list(_custom_calls(module)):
        attributes, target = op.attributes, op.attributes["call_target_name"].value
        config = legacy.typed_config(op)
        typed_here = legacy.VERSION not in config or NOTE in config
        if target not in registered and not (typed_here and "operand_layouts" in attributes):
            continue  # XLA's own, such as a sharding annotation
        version = int(config.pop(legacy.VERSION).value) if legacy.VERSION in config else 0
        pure = not ("has_side_effect" in attributes and attributes["has_side_effect"].value)
        has_arrays = any(isinstance(result.type, ir.RankedTensorType) for result in op.results)
        if target in _JAX_CALLBACKS and has_arrays:
            continue
        if target in (*_JAX_CALLBACKS, "dce_sink", TAP):
            site = Site(TAP if target == TAP else SINK, target, None, pure)
        else:
            entry = None if "python_cpu_callback" in target else registered.get(target)
            handler = targets.find_handler(lab, target, entry, version)
            site = Site(target, target, handler, pure, _where(op), _row_major(attributes))
            site = own_ops.describe(site, config)
            targets.prepare_simulation(lab, site)
        if NOTE in config:
            noted.add(index := config.pop(NOTE).value)
            note = notes[index]
            site = replace(site, vmap_method=note.vmap_method, under_vmap=note.under_vmap)
        if not as_written:
            # XLA merges calls only if they stay identical, wherever they were written.
            site = replace(site, where="", vmap_method=None, under_vmap=False)
        if as_written or site not in sites:
            sites.append(site)
        index = len(sites) - 1 if as_written else sites.index(site)
        config[SITE] = ir.IntegerAttr.get(ir.IntegerType.get_signless(64), index)
        attributes["call_target_name"] = ir.StringAttr.get(PROXY_TARGET)
        legacy.make_typed(op, config)
        if pure and as_written:
            _keep(op, partitioned=several_devices and not manual)
        elif site.target == SINK and several_devices and not manual and not op.results:
            devices.run_on_each_device(op)  # XLA can pin only JAX's own targets to one device.
    return sites, noted


def _keep(op: Any, *, partitioned: bool) -> None:
    """Stops XLA from dropping, merging or moving the call."""
    if partitioned:
        # XLA cannot partition an effect. A call whose results are used survives without being one.
        if any(list(result.uses) for result in op.results):
            return
        devices.run_on_each_device(op)
    op.attributes["has_side_effect"] = ir.BoolAttr.get(True)


def _row_major(attributes: Any) -> bool:
    keys = (key for key in ("operand_layouts", "result_layouts") if key in attributes)
    layouts = [list(layout) for key in keys for layout in attributes[key]]
    return all(layout == sorted(layout, reverse=True) for layout in layouts)


def _where(op: Any) -> str:
    """The innermost line of the user's Python that led to the call."""
    package = __file__.rpartition("_check")[0]
    places = re.findall(r'"([^"]+)":(\d+):', str(op.location))
    return next((f"{file}:{line}" for file, line in places if not file.startswith(package)), "")
