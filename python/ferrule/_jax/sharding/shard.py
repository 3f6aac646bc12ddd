"""The program that one device runs for its shard of a call."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass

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


def _tensor(shape: Shape, element: str) -> str:
    return f"tensor<{''.join(f'{length}x' for length in shape)}{element}>"


def row_major_layouts(ranks: Iterable[int]) -> str:
    """As an attribute of a custom call."""
    orders = (list(reversed(range(rank))) for rank in ranks)
    layouts = (f"dense<{order or ''}> : tensor<{len(order)}xindex>" for order in orders)
    return f"[{', '.join(layouts)}]"


def output_aliases(pairs: Iterable[Sequence[int]], result_count: int) -> str:
    """As an attribute of a custom call. Each pair is an operand and its result."""
    aliases = (
        f"#stablehlo.output_operand_alias<output_tuple_indices = {[result] * (result_count > 1)}, "
        f"operand_index = {operand}, operand_tuple_indices = []>"
        for operand, result in pairs
    )
    return f"[{', '.join(aliases)}]"


def _string(text: str) -> str:
    return '"' + "".join(f"\\{byte:02X}" for byte in text.encode("latin-1")) + '"'


def _all_reduce(value: str, tensor: str, element: str, op: str, groups: Sequence[Shape]) -> str:
    scalar = _tensor((), element)
    return f""""stablehlo.all_reduce"({value}) ({{
      ^bb0(%a: {scalar}, %b: {scalar}):
        %c = {op} %a, %b : {scalar}
        stablehlo.return %c : {scalar}
    }}) {{replica_groups = dense<{[list(group) for group in groups]}>
          : {_tensor((len(groups), len(groups[0])), "i64")},
        channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>,
        use_global_device_ids}} : ({tensor}) -> {tensor}"""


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
    operands = list(map(_tensor, operand_shapes, call.operand_types))
    results = list(map(_tensor, result_shapes, call.result_types))
    sources = {result: operand for operand, result in call.aliases}
    late = {sources[result] for result in groups if result in sources}
    passed = [i for i in range(len(operands)) if i not in late]
    starts = "".join("01"[result in sources and result not in groups] for result in call.sums)
    config = ", ".join(
        f"{k} = {_string(v)}" for k, v in {**call.attributes, "starts": starts}.items()
    )
    pairs = [(passed.index(i), result) for i, result in call.aliases if i in passed]
    types = [operands[i] for i in passed]
    lines = []

    def past_barrier(name: str, values: list[str], types: list[str]) -> list[str]:
        if not (barriers and values):
            return values
        listed = f"{', '.join(values)} : {', '.join(types)}"
        lines.append(f"{name}:{len(values)} = stablehlo.optimization_barrier {listed}")
        return [f"{name}#{i}" for i in range(len(values))]

    values = past_barrier("%in", [f"%x{i}" for i in passed], types)
    lines.append(
        f"%r:{len(results)} = stablehlo.custom_call @{call.target}"
        f"({', '.join(values)}) {{api_version = 4 : i32, "
        f"backend_config = {{{config}}}, "
        f"output_operand_aliases = {output_aliases(pairs, len(results))}, "
        f"operand_layouts = {row_major_layouts(len(operand_shapes[i]) for i in passed)}, "
        f"result_layouts = {row_major_layouts(map(len, result_shapes))}}} "
        f": ({', '.join(types)}) -> ({', '.join(results)})"
    )
    values = past_barrier("%out", [f"%r#{i}" for i in range(len(results))], results)
    for i, devices in groups.items():
        op = "stablehlo.maximum" if i in call.maxima else "stablehlo.add"
        total = _all_reduce(values[i], results[i], call.result_types[i], op, devices)
        lines.append(f"%s{i} = {total}")
        values[i] = f"%s{i}"
        if i in sources:
            lines.append(f"%t{i} = {op} %x{sources[i]}, %s{i} : {results[i]}")
            values[i] = f"%t{i}"
    lines.append(f"return {', '.join(values)} : {', '.join(results)}")
    parameters = ", ".join(f"%x{i}: {tensor}" for i, tensor in enumerate(operands))
    body = "\n".join(lines)
    return f"module {{ func.func @main({parameters}) -> ({', '.join(results)}) {{\n{body}\n}} }}"
