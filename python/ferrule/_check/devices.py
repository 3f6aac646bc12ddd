"""Edits that a program for several devices needs before its calls can be redirected."""

from collections.abc import Sequence
from typing import Any

from jaxlib.mlir import ir
from jaxlib.mlir.dialects import sdy

from ferrule._jax.sharding.partitioner import SHARDED_TARGET
from ferrule._jax.sharding.shard import ShardedCall

_MESH = "ferrule_check_mesh"


def declare_mesh(module: Any, devices: int) -> None:
    mesh = ir.Attribute.parse(f'#sdy.mesh<["all"={devices}]>')
    sdy.MeshOp(_MESH, mesh, ip=ir.InsertionPoint.at_block_begin(module.body))


def run_on_each_device(op: Any) -> None:
    """Moves a dead call into a `shard_map` that gives it whole arrays."""

    def replicated(values: Sequence[Any]) -> Any:
        dims = (", ".join(["{}"] * getattr(value.type, "rank", 0)) for value in values)
        each = ", ".join(f"<@{_MESH}, [{text}]>" for text in dims)
        return ir.Attribute.parse(f"#sdy.sharding_per_value<[{each}]>")

    operands, axes = list(op.operands), ir.Attribute.parse('#sdy<manual_axes{"all"}>')
    with ir.InsertionPoint(op):
        wrapper = sdy.ManualComputationOp([], operands, replicated(operands), replicated([]), axes)
    block = wrapper.regions[0].blocks.append(*(operand.type for operand in operands))
    op.move_before(ir.Operation.create("sdy.return", ip=ir.InsertionPoint(block)))
    for index, argument in enumerate(block.arguments):
        op.operands[index] = argument
    if "sdy.sharding" in op.attributes:
        del op.attributes["sdy.sharding"]


def expand_stand_in(op: Any) -> None:
    """The partitioner would turn an op's stand-in into FFI calls, out of the checker's sight.

    One call on whole arrays takes its place, and gives the same results.
    """
    attributes = op.attributes
    if attributes["call_target_name"].value != SHARDED_TARGET:
        return
    call = ShardedCall.decode(attributes["backend_config"].value)
    call.configure(op, call.aliases)
    if "sdy.sharding_rule" in attributes:
        del attributes["sdy.sharding_rule"]
