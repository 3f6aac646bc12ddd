"""Lowers the primitive to one custom call, building the op's code on the way."""

import struct
from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import mlir

from ferrule._build import parallel
from ferrule._derivatives.derivative import Derivative
from ferrule._jax import compat, derivative_forms, registration, targets, workspace
from ferrule._jax.barriers import Rule, between_barriers
from ferrule._jax.call import Call
from ferrule._jax.effects import ordering, placement
from ferrule._jax.primitive import call_p
from ferrule._jax.sharding import partitioner
from ferrule._programs.instance import SIMULATOR, dtype_of
from ferrule._signature import dtypes
from ferrule._signature.model import Form, Role


def _lower(platform: str, ctx: mlir.LoweringRuleContext, *operands: Any, call: Call) -> Any:
    module, definition = ctx.module_context, call.instance.definition
    _check_objects(module, call)
    if call.is_effect and (devices := partitioner.automatic_devices(ctx)) > 1:
        return placement.lower_on_first_device(ctx, devices, call, operands)
    if platform == "cpu" and definition.simulated:
        targets.register_simulated_targets()
        platform = SIMULATOR
    if isinstance(definition, Derivative):
        function = partial(derivative_forms.expand, definition, call, platform)
        return mlir.lower_fun(function, multiple_results=True)(ctx, *operands)
    return _custom_call(platform, ctx, operands, call.on("cpu" if platform == "cpu" else "cuda"))


def _check_objects(module: mlir.ModuleContext, call: Call) -> None:
    signature = call.instance.signature
    for param in signature.objects:
        subject = f"{call.name}: its {param.name} is a {dtypes.shown(param.holds)}"
        if module.lowering_parameters.for_export:
            raise TypeError(f"{subject}, which lives in this process and cannot be exported")
        if param.form is Form.OBJECT and call.is_effect:
            continue
        (number,) = struct.unpack_from("q", call.statics, 8 * signature.statics.index(param))
        module.add_keepalive((number, call.is_effect))  # So the program's other calls see it.
        if (number, not call.is_effect) in module.keepalives:
            raise TypeError(
                f"{subject}, which this program both changes and reads outside an effect, in no "
                "fixed order; read it in a FERRULE_EFFECT, or in another call of jit"
            )


def _custom_call(
    platform: str, ctx: mlir.LoweringRuleContext, operands: Sequence[Any], call: Call
) -> Sequence[Any]:
    batch, offered = call.tuned(platform, [*ctx.avals_in, *ctx.avals_out])
    linked = call.instance.link(platform, offered)
    if not ctx.module_context.lowering_parameters.for_export:  # Export refuses to hold objects.
        ctx.module_context.add_keepalive(linked)
    build, label, spare = linked.build, call.instance.label, []
    if build and build.native_cuda:
        call = workspace.with_tape(call, batch, build.room)
        spare = workspace.results(call, batch, build.room)
    target = targets.RECORDABLE_TARGET if build and build.recordable else targets.TARGET
    target = targets.SIMULATED_TARGETS[target] if platform == SIMULATOR else target
    registration.require(call.name, target, platform)

    sums = (param.name for param in call.results if param.role is Role.SUM)
    attributes = {
        "op": linked.key.encode(),
        "statics": call.statics,
        "sizes": _pack_sizes(call),
        "starts": "".join("01"[name in call.started] for name in sums).encode(),
    }
    plain = jax.ffi.ffi_lowering(
        target, operand_output_aliases=call.aliases, has_side_effect=call.is_effect
    )
    rule = partial(between_barriers(plain), **attributes)
    values = [_widen(x, dtype_of(p)) for x, p in zip(operands, call.operands, strict=True)]
    inner = ctx.replace(avals_out=[*ctx.avals_out, *spare])
    # XLA names an instruction, and so its part of a profile, for its location.
    with mlir.ir.Location.name(f"{label}:", mlir.ir.Location.name(label)):
        if call.is_effect:
            results, tokens = ordering.lower(rule, inner, values)
            ctx.set_tokens_out(tokens)
        elif partitioner.automatic_devices(ctx) > 1 and any(length != 1 for length in batch):
            results = partitioner.lower(inner, values, call, target, attributes)
        else:
            results = _without_reshaped_sums(rule, inner, values, call)
    return results[: len(ctx.avals_out)]


def _without_reshaped_sums(
    rule: Rule, ctx: mlir.LoweringRuleContext, operands: Sequence[Any], call: Call
) -> Sequence[Any]:
    """Applies `rule` with the batch axes that a started `Sum` adds over left out.

    XLA copies a buffer that is reshaped on its way into an aliased call. These reshapes cancel the
    ones that added the axes, and the runtime takes either form.
    """
    values, avals_in = list(operands), list(ctx.avals_in)
    avals_out: list[Any] = list(ctx.avals_out)
    full_shapes = {}
    for operand, result in call.aliases.items():
        axes, shape = call.kept[result], avals_out[result].shape
        adds_up = call.results[result].role is Role.SUM and not all(axes)
        if not adds_up or not all(isinstance(length, int) for length in shape):
            continue
        leading = max((axis + 1 for axis, keep in enumerate(axes) if keep), default=0)
        short = shape[:leading] + shape[len(axes) :]
        full_shapes[result] = shape
        values[operand] = _reshape(values[operand], short)
        avals_in[operand] = avals_out[result] = jax.core.ShapedArray(short, avals_out[result].dtype)
    results = rule(ctx.replace(avals_in=avals_in, avals_out=avals_out), *values)
    return [
        _reshape(value, full_shapes[i]) if i in full_shapes else value
        for i, value in enumerate(results)
    ]


def _reshape(value: Any, shape: Sequence[int]) -> Any:
    tensor = mlir.ir.RankedTensorType.get(list(shape), value.type.element_type)
    return stablehlo.reshape(tensor, value)  # type: ignore[attr-defined]


def _widen(operand: Any, dtype: str) -> Any:
    """With x64 off JAX has no 64-bit arrays, so an argument widens to one only here."""
    element = mlir.dtype_to_ir_type(jnp.dtype(dtype))
    if operand.type.element_type == element:
        return operand
    wide = mlir.ir.RankedTensorType.get(operand.type.shape, element)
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


compat.around_each_lowering(parallel.scopes.open, parallel.scopes.close)
for _platform in ("cpu", "cuda"):
    mlir.register_lowering(call_p, partial(_lower, _platform), platform=_platform)
