"""Runs an effect once, on whole arrays, in a program that XLA spreads over devices.

XLA's partitioner lets only JAX's own callbacks name a device. So every device gets the whole
arguments in a `shard_map`, and the first one alone runs the effect.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.interpreters import mlir
from jax.sharding import AbstractMesh, AxisType, PartitionSpec

from ferrule._jax import compat


def automatic_mesh(op: str, ctx: mlir.LoweringRuleContext) -> AbstractMesh | None:
    """A mesh of the program's devices, unless there is one device or each runs its own shard."""
    context: Any = ctx.module_context.axis_context
    if isinstance(context, mlir.SPMDAxisContext):
        if any(n > 1 for axis, n in context.mesh.shape.items() if axis not in context.manual_axes):
            # XLA ends the process on meeting a token there.
            raise NotImplementedError(
                f"{op}: an effect in shard_map needs all axes of the mesh to be manual; "
                "leave out axis_names, or call the effect outside the shard_map"
            )
        return None
    devices = getattr(context, "num_devices", 1)
    if devices == 1:
        return None
    # Under `jax.set_mesh`, `shard_map` is lowered on that mesh, whichever it was traced on.
    shape = dict(compat.concrete_mesh().shape) or {"ferrule": devices}
    return AbstractMesh(tuple(shape.values()), tuple(shape), (AxisType.Auto,) * len(shape))


def lower_on_first_device(
    ctx: mlir.LoweringRuleContext,
    mesh: AbstractMesh,
    effect: Callable[..., Sequence[Any]],
    operands: Sequence[Any],
) -> Any:
    axes = mesh.axis_names
    results: list[Any] = list(ctx.avals_out)

    def on_each_device(number: jax.Array, arguments: Sequence[Any]) -> list[Any]:
        # The flag is there as newer XLA fails on a conditional that gives only a token.
        _, own = jax.lax.cond(
            number[0] == 0,
            lambda: (True, list(effect(*arguments))),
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
