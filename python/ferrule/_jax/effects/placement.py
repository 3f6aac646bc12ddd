"""Runs an effect once, on whole arrays, in a program that XLA spreads over devices.

XLA's partitioner lets only JAX's own callbacks name a device. So every device gets the whole
arguments in a `shard_map`, and the first one alone runs the effect.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.interpreters import mlir
from jax.sharding import AbstractMesh, AxisType, PartitionSpec

from ferrule._jax import compat
from ferrule._jax.call import Call
from ferrule._jax.primitive import call_p


def lower_on_first_device(
    ctx: mlir.LoweringRuleContext, devices: int, call: Call, operands: Sequence[Any]
) -> Any:
    if isinstance(ctx.module_context.axis_context, mlir.SPMDAxisContext):
        # XLA ends the process on meeting a token there.
        raise NotImplementedError(
            f"{call.name}: an effect in shard_map needs all axes of the mesh to be manual; "
            "leave out axis_names, or call the effect outside the shard_map"
        )
    # Under `jax.set_mesh`, `shard_map` is lowered on that mesh, whichever it was traced on.
    shape = dict(compat.concrete_mesh().shape) or {"ferrule": devices}
    mesh = AbstractMesh(tuple(shape.values()), tuple(shape), (AxisType.Auto,) * len(shape))
    axes = mesh.axis_names
    results: list[Any] = list(ctx.avals_out)

    def on_each_device(number: jax.Array, arguments: Sequence[Any]) -> list[Any]:
        # The flag is there as newer XLA fails on a conditional that gives only a token.
        _, own = jax.lax.cond(
            number[0] == 0,
            lambda: (True, list(call_p.bind(*arguments, call=call))),
            lambda: (False, [jnp.zeros(result.shape, result.dtype) for result in results]),
        )
        return [jax.lax.all_gather(result, axes)[0] for result in own]

    def on_all_devices(*arguments: Any) -> Any:
        # Not `axis_index`: newer XLA also fails on a `shard_map` that takes only a token.
        numbers, whole = jax.lax.iota(jnp.int32, mesh.size), PartitionSpec()
        specs = PartitionSpec(axes), whole
        sharded = jax.shard_map(on_each_device, in_specs=specs, out_specs=whole, check_vma=False)
        return sharded(numbers, arguments)

    def plain(avals: Sequence[Any]) -> list[Any]:
        return [jax.core.ShapedArray(aval.shape, aval.dtype) for aval in avals]

    with jax.sharding.use_abstract_mesh(AbstractMesh((), ())), jax.sharding.use_abstract_mesh(mesh):
        inner = ctx.replace(avals_in=plain(ctx.avals_in), avals_out=plain(results))
        outputs = mlir.lower_fun(on_all_devices, multiple_results=True)(inner, *operands)
    ctx.set_tokens_out(inner.tokens_out)
    return outputs
