"""Lowers the primitive to one custom call, building the op's code on the way."""

import math
import struct
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial, singledispatch
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import mlir

from ferrule import _runtime
from ferrule._build import parallel
from ferrule._jax import compat, registration
from ferrule._jax.barriers import between_barriers
from ferrule._jax.call import Call, Shape
from ferrule._jax.effects import ordering
from ferrule._jax.in_place import without_reshaped_sums
from ferrule._jax.sharding import partitioner
from ferrule._jax.targets import (
    RECORDABLE_TARGET,
    SIMULATED_TARGETS,
    TARGET,
    register_simulated_targets,
)
from ferrule._programs import tuning, workspace
from ferrule._programs.instance import SIMULATOR, Definition, Room, Sized, dtype_of
from ferrule._signature.model import Role

PLATFORMS = ("cpu", "cuda")

compat.around_each_lowering(parallel.scopes.open, parallel.scopes.close)


@singledispatch
def expansion(definition: Definition, call: Call, platform: str) -> Callable[..., Any] | None:
    """A JAX function of the operands that stands for the call, if it has no code of its own."""
    return None


def lower(
    platform: str, ctx: mlir.LoweringRuleContext, *operands: Any, call: Call
) -> Sequence[Any]:
    if ctx.module_context.lowering_parameters.for_export:
        for param in call.instance.signature.objects:
            raise TypeError(
                f"{call.name}: cannot be exported, as its {param.name} is a {param.holds[2:]}, an "
                "object that lives in this process; pass arrays instead"
            )
    if platform == "cpu" and call.instance.definition.simulated:
        register_simulated_targets()
        platform = SIMULATOR
    if function := expansion(call.instance.definition, call, platform):
        return list(mlir.lower_fun(function, multiple_results=True)(ctx, *operands))
    if (backend := ctx.module_context.backend) is not None and backend.platform == "cpu":
        _runtime.set_cpu_device_count(backend.device_count())
    call = call.on("cpu" if platform == "cpu" else "cuda")
    linked = call.instance.link(platform, _tune(platform, ctx, call))
    build, label = linked.build, call.instance.label
    room = build.room if build else None
    operands_in: list[Any] = list(ctx.avals_in)
    batch = call.batch_shape([aval.shape for aval in operands_in])
    sized = Sized(call.instance, call.named_sizes, math.prod(batch), call.statics)
    sizes = {**call.named_sizes, **call.instance.definition.late_sizes(room, sized)}
    call = replace(call, sizes=tuple(sizes.values()))
    if not ctx.module_context.lowering_parameters.for_export:  # Export refuses to hold objects.
        ctx.module_context.add_keepalive(linked)
    target = RECORDABLE_TARGET if build and build.recordable else TARGET
    target = SIMULATED_TARGETS[target] if platform == SIMULATOR else target
    registration.require(call.name, target, platform)
    values = [_widen(x, dtype_of(p)) for x, p in zip(operands, call.operands, strict=True)]
    attributes: dict[str, str | bytes] = {
        "op": linked.key,
        "statics": call.statics,
        "sizes": _pack_sizes(call),
        "starts": "".join("01"[form.started] for form in call.sums),
    }
    spare = _workspace(call, batch, room) if build and build.native_cuda else []
    inner = ctx.replace(avals_out=[*ctx.avals_out, *spare])
    # XLA names an instruction, and so its part of a profile, for its location.
    with mlir.ir.Location.name(f"{label}:", mlir.ir.Location.name(label)):
        results = _custom_call(inner, values, call, target, attributes)
    if inner.tokens_out is not None:
        ctx.set_tokens_out(inner.tokens_out)
    return results[: len(ctx.avals_out)]


def _custom_call(
    ctx: mlir.LoweringRuleContext,
    values: Sequence[Any],
    call: Call,
    target: str,
    attributes: Mapping[str, str | bytes],
) -> Sequence[Any]:
    if call.is_effect:
        return ordering.lower(ctx, values, call, target, attributes)
    if partitioner.is_partitioned(ctx, call):
        return partitioner.lower(ctx, values, call, target, attributes)
    rule = between_barriers(jax.ffi.ffi_lowering(target, operand_output_aliases=call.aliases))
    return without_reshaped_sums(partial(rule, **attributes), ctx, values, call)


def _tune(platform: str, ctx: mlir.LoweringRuleContext, call: Call) -> tuning.Tuning:
    signature = call.instance.signature
    avals: list[Any] = [*ctx.avals_in, *ctx.avals_out]
    batches = {
        param.name: aval.shape[: call.batch_rank]
        for param, aval in zip((*call.operands, *call.results), avals, strict=True)
    }
    batch = call.batch_shape(list(batches.values()))
    choose = tuning.choose if platform == "cpu" else tuning.choose_for_cuda
    return choose(signature, call.named_sizes, batch, batches)


def _workspace(call: Call, batch: Shape, room: Room | None) -> list[jax.core.ShapedArray]:
    """A last result for the code's own use, if it needs one. No batch axis splits it."""
    idle = room.idle if room else ()
    elements = {p.name: math.prod(call.result_shape(p, batch)) for p in call.results}
    signature = call.instance.signature
    used = replace(signature, params=tuple(p for p in signature.params if p.name not in idle))
    size = workspace.size(used, call.named_sizes, batch, elements, call.statics, jax.core.min_dim)
    if isinstance(size, int) and size == 0:
        return []
    return [jax.core.ShapedArray((1,) * call.batch_rank + (size,), jnp.dtype("uint8"))]


def _widen(operand: Any, dtype: str) -> Any:
    """With x64 off JAX has no 64-bit arrays, so an argument widens to one only here."""
    tensor = mlir.ir.RankedTensorType(operand.type)
    element = mlir.dtype_to_ir_type(jnp.dtype(dtype))
    if tensor.element_type == element:
        return operand
    wide = mlir.ir.RankedTensorType.get(tensor.shape, element)
    return stablehlo.convert(wide, operand)  # type: ignore[attr-defined]


def _pack_sizes(call: Call) -> bytes:
    """The runtime reads a symbolic size, packed as -1, off a buffer that has it as an axis."""
    arrays = call.instance.signature.arrays
    on_buffers = {dim for p in arrays if p.role is not Role.SCRATCH for dim in p.dims}
    for name, size in call.named_sizes.items():
        if not isinstance(size, int) and name not in on_buffers:
            raise ValueError(
                f"{call.name}: {name}={size} is symbolic, which needs an argument or a result "
                f"with the bare dim {name}; pass an integer"
            )
    known = [size if isinstance(size, int) else -1 for size in call.sizes]
    return struct.pack(f"={len(known)}q", *known)
