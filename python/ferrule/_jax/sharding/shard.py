"""The program that one device runs for its shard of a call."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from jax.interpreters import mlir
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import func, stablehlo

from ferrule._jax import legacy
from ferrule._jax.barriers import barrier
from ferrule._programs.resolve import check_version

Shape = Sequence[int]


@dataclass(frozen=True)
class ShardedCall:
    """A custom call, less its shapes. Exported programs store it, as JSON."""

    target: str
    attributes: Mapping[str, str]  # Latin-1, as they are bytes.
    batch_rank: int
    operand_types: Sequence[str]  # MLIR's element types.
    result_types: Sequence[str]
    aliases: Sequence[Sequence[int]]  # Pairs of an operand and its result.
    sums: Sequence[int]  # The results that are, in declared order.
    # Inside a `shard_map` over some mesh axes: the sets of devices that differ only in the others.
    auto_groups: Sequence[Sequence[int]] = ()
    maxima: Sequence[int] = ()  # Those of `sums` that keep their largest term.
    version: int = 1

    def encode(self) -> str:
        return json.dumps(
            {k: v for k, v in asdict(self).items() if k != "maxima" or v}, separators=(",", ":")
        )

    @staticmethod
    def decode(config: str | bytes) -> "ShardedCall":
        fields = json.loads(config)
        check_version(fields, ShardedCall.version, "a sharded call")
        return ShardedCall(**fields)

    def configure(self, op: Any, aliases: Sequence[Sequence[int]], **changed: str) -> None:
        """Makes the custom call `op` one of the target, with these aliases."""
        op.attributes["call_target_name"] = ir.StringAttr.get(self.target)
        texts = {**self.attributes, **changed}
        legacy.make_typed(op, {k: ir.StringAttr.get(v.encode("latin-1")) for k, v in texts.items()})
        is_tuple = len(op.results) > 1
        pairs = [stablehlo.OutputOperandAlias.get([to] * is_tuple, at, []) for at, to in aliases]
        op.attributes["output_operand_aliases"] = ir.ArrayAttr.get(pairs)
        for key, values in [("operand_layouts", op.operands), ("result_layouts", op.results)]:
            op.attributes[key] = ir.ArrayAttr.get([_row_major(x.type.rank) for x in values])


def _row_major(rank: int) -> Any:
    return ir.DenseIntElementsAttr.get(np.arange(rank)[::-1].copy(), type=ir.IndexType.get())


def _tensor(shape: Shape, element: str) -> Any:
    return ir.RankedTensorType.get(shape, ir.Type.parse(element))


def _all_reduce(value: Any, combine: Callable[..., Any], groups: Sequence[Shape]) -> Any:
    total = stablehlo.AllReduceOp(
        [value.type],
        [value],
        ir.DenseIntElementsAttr.get(np.array(groups, np.int64)),
        channel_handle=stablehlo.ChannelHandle.get(1, 1),
        use_global_device_ids=True,
    )
    scalar = ir.RankedTensorType.get([], value.type.element_type)
    with ir.InsertionPoint(block := total.regions[0].blocks.append(scalar, scalar)):
        stablehlo.return_([combine(*block.arguments)])
    return total.result


def module_text(
    call: ShardedCall,
    operand_shapes: Sequence[Shape],
    result_shapes: Sequence[Shape],
    groups: Mapping[int, Sequence[Sequence[int]]],
    barriers: bool,
) -> str:
    """StableHLO. `groups` has the devices to add over, for each `Sum` that has several parts.

    Such a `Sum` starts from zero on every device, and its starting array is added to the total.
    `barriers` puts those of `barriers.py` around the call.
    """
    sources = {result: operand for operand, result in call.aliases}
    late = {sources[result] for result in groups if result in sources}
    passed = [i for i in range(len(operand_shapes)) if i not in late]
    starts = "".join("01"[result in sources and result not in groups] for result in call.sums)
    aliases = [(passed.index(i), result) for i, result in call.aliases if i in passed]
    past = barrier if barriers else list

    def main(*operands: Any) -> list[Any]:
        results = list(map(_tensor, result_shapes, call.result_types))
        op = stablehlo.CustomCallOp(results, past([operands[i] for i in passed]), call.target)
        call.configure(op, aliases, starts=starts)
        values = past(op.results)
        for i, devices in groups.items():
            combine = stablehlo.maximum if i in call.maxima else stablehlo.add
            total = _all_reduce(values[i], combine, devices)
            values[i] = combine(operands[sources[i]], total) if i in sources else total
        return values

    with mlir.make_ir_context(), ir.Location.unknown():
        module = ir.Module.create()
        with ir.InsertionPoint(module.body):
            func.FuncOp.from_py_func(*map(_tensor, operand_shapes, call.operand_types))(main)
        return str(module)
