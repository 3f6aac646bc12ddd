"""Teaches XLA's partitioner to split a call along its batch axes.

A program for several devices holds a stand-in call, which the partitioner replaces once it knows
the shardings. XLA's own batch partitioner will not do: it drops aliases, splits shared arguments
and pads. `custom_partitioning` will not either: it puts an address into the program, which then
can be neither exported nor cached. The stand-in carries its whole description instead.
"""

import itertools
from collections.abc import Mapping, Sequence
from functools import partial, reduce
from typing import Any

import jax
import numpy as np
from jax.interpreters import mlir
from jaxlib.mlir.dialects import sdy

from ferrule._jax import compat, registration
from ferrule._jax.call import Call
from ferrule._jax.sharding.shard import ShardedCall, module_text
from ferrule._jax.sharding.tiles import Tiling
from ferrule._signature.model import Role

SHARDED_TARGET = "ferrule_sharded"


def register(c_api: Any) -> None:
    """With a plugin's compiler, or with jaxlib's own if `c_api` is None."""
    partition = partial(_partition, barriers=c_api is not None)
    with registration.attempt(SHARDED_TARGET, "cpu" if c_api is None else "cuda"):
        compat.register_partitioner(SHARDED_TARGET, partition, _infer_results, c_api)


def automatic_devices(ctx: mlir.LoweringRuleContext) -> int:
    """Over how many devices XLA will spread this part of the program."""
    context = ctx.module_context.axis_context
    if isinstance(context, mlir.SPMDAxisContext):
        return int(_auto_groups(context).shape[1])
    return getattr(context, "num_devices", 1)


def _auto_groups(context: Any) -> np.ndarray[Any, Any]:
    sizes = dict(context.mesh.shape)
    manual = [axis for axis, name in enumerate(sizes) if name in context.manual_axes]
    devices = np.arange(context.mesh.size).reshape(tuple(sizes.values()))
    front = np.moveaxis(devices, manual, range(len(manual)))
    return front.reshape(int(np.prod(front.shape[: len(manual)])), -1)


def lower(
    ctx: mlir.LoweringRuleContext,
    operands: Sequence[Any],
    call: Call,
    target: str,
    attributes: Mapping[str, bytes],
) -> Sequence[Any]:
    """The stand-in for a custom call to `target`."""
    for platform in ctx.platforms or ctx.module_context.platforms:
        registration.require(call.name, SHARDED_TARGET, platform)
    avals_out: list[Any] = list(ctx.avals_out)
    context = ctx.module_context.axis_context
    manual = isinstance(context, mlir.SPMDAxisContext) and context.manual_axes
    description = ShardedCall(
        target,
        {name: value.decode("latin-1") for name, value in attributes.items()},
        call.batch_rank,
        [str(mlir.ir.RankedTensorType(operand.type).element_type) for operand in operands],
        [str(mlir.dtype_to_ir_type(aval.dtype)) for aval in avals_out],
        list(call.aliases.items()),
        [i for i, result in enumerate(call.results) if result.role is Role.SUM],
        _auto_groups(context).tolist() if manual else (),
        [i for i, result in enumerate(call.results) if result.maximum],
    )
    rule = _sharding_rule(call.batch_rank, list(ctx.avals_in), avals_out)
    results: Sequence[Any] = jax.ffi.ffi_lowering(
        SHARDED_TARGET,
        api_version=2,
        backend_config=description.encode(),
        skip_ffi_layout_processing=True,
        extra_attributes={"sdy.sharding_rule": rule} if rule else None,
    )(ctx, *operands)
    return results


def _sharding_rule(batch_rank: int, operands: Sequence[Any], results: Sequence[Any]) -> Any:
    """Lets Shardy carry shardings through the call: along batch axes, and along no others."""
    lengths = dict(enumerate([1] * batch_rank))
    whole = itertools.count(batch_rank)

    def factors(aval: Any) -> Any:
        numbers = [
            a if a < batch_rank and n != 1 else next(whole) for a, n in enumerate(aval.shape)
        ]
        lengths.update(zip(numbers, aval.shape, strict=True))
        return sdy.TensorMappingAttr.get([sdy.DimMappingAttr.get([n]) for n in numbers])

    ins, outs = ([factors(aval) for aval in avals] for avals in (operands, results))
    if not all(isinstance(length, int) and length > 0 for length in lengths.values()):
        return None
    return sdy.OpShardingRuleAttr.get(list(lengths.values()), ins, outs, is_custom=True)


def _leaves(shape: Any) -> list[tuple[int, ...]]:
    return [part.dimensions() for part in (shape.tuple_shapes() if shape.is_tuple() else [shape])]


def _pack(shape: Any, shardings: Sequence[Any]) -> Any:
    return compat.HloSharding.tuple_sharding(shape, shardings) if shape.is_tuple() else shardings[0]


def _partition(
    operand_shapes: Sequence[Any],
    operand_shardings: Sequence[Any],
    result_shape: Any,
    result_sharding: Any,
    config: bytes,
    *,
    barriers: bool,
) -> tuple[bytes, list[Any], Any]:
    call = ShardedCall.decode(config)
    given = result_sharding.tuple_elements() if result_shape.is_tuple() else [result_sharding]
    operands = [(s.dimensions(), p) for s, p in zip(operand_shapes, operand_shardings, strict=True)]
    results = list(zip(_leaves(result_shape), given, strict=True))
    sums = {i: results[i][0] for i in call.sums}
    tiling = Tiling.choose(call.batch_rank, results + operands)
    # In a partly manual region XLA numbers the devices of each group afresh, in an order of its
    # own. Only a sum over the whole group can name them; for another, its axes are gathered.
    if call.auto_groups and any(len(tiling.adding_groups(s)) > 1 for s in sums.values()):
        tiling = reduce(Tiling.of, sums.values(), tiling)
    groups = {
        i: call.auto_groups or devices
        for i, shape in sums.items()
        if (devices := tiling.adding_groups(shape))
    }
    text = module_text(
        call,
        [tiling.local_shape(shape) for shape, _ in operands],
        [tiling.local_shape(shape) for shape, _ in results],
        groups,
        barriers,
    )
    return (
        text.encode(),
        [tiling.sharding(*operand) for operand in operands],
        _pack(result_shape, [tiling.sharding(*result) for result in results]),
    )


def _infer_results(
    operand_shapes: Sequence[Any],
    operand_shardings: Sequence[Any],
    result_shape: Any,
    config: bytes,
) -> Any:
    """For the older partitioner, which asks for this where Shardy reads the rule."""
    operands = zip(operand_shapes, operand_shardings, strict=True)
    proposals = [(s.dimensions(), p) for s, p in operands if p is not None]
    tiling = Tiling.choose(ShardedCall.decode(config).batch_rank, proposals)
    whole = compat.HloSharding.replicate()
    return _pack(result_shape, [tiling.sharding(shape, whole) for shape in _leaves(result_shape)])
