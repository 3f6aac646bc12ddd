"""Everything about a call of an op but its operands."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ferrule._programs.instance import Instance
from ferrule._programs.tuning import Tuning, choose, choose_for_cuda
from ferrule._signature.dims import Dim, evaluate
from ferrule._signature.model import ArrayParam, Kind, Role

Shape = tuple[Any, ...]  # Lengths are integers, or symbolic under `jax.export`.
Kept = tuple[bool, ...]  # For each batch axis, whether its members have their own arrays.


@dataclass(frozen=True)
class Call:
    """The one parameter of the primitive.

    The operands are the arguments and then the starting values of sums, each in declared order.
    Every operand and result has `batch_rank` axes ahead of its dims. An `In` has length 1 where
    members share it, and a `Sum` where they add into one array; the rest have the full batch shape.
    """

    instance: Instance
    statics: bytes
    sizes: tuple[Any, ...]  # For each dim name.
    batch_rank: int
    kept: tuple[Kept, ...]  # For each result. Only that of a `Sum` counts.
    started: tuple[str, ...] = ()  # The sums whose starting value an operand holds.
    batch: Shape = ()  # Of an effect with no operands, which still runs for each mapped member.
    differentiated: bool = False  # Of an effect: whether this is the primal part of a derivative.

    def __repr__(self) -> str:
        return repr(self.instance)

    @property
    def name(self) -> str:
        return self.instance.signature.name

    @property
    def is_effect(self) -> bool:
        return self.instance.signature.kind is Kind.EFFECT

    @property
    def named_sizes(self) -> dict[str, Any]:
        return dict(zip(self.instance.signature.dim_names, self.sizes, strict=True))

    @property
    def operands(self) -> tuple[ArrayParam, ...]:
        signature = self.instance.signature
        return signature.arguments + tuple(p for p in signature.results if p.name in self.started)

    @property
    def results(self) -> tuple[ArrayParam, ...]:
        return self.instance.signature.results

    @property
    def aliases(self) -> dict[int, int]:
        """From each operand that is updated in place to its result."""
        return {i: self.results.index(p) for i, p in enumerate(self.operands) if p.role.is_result}

    def on(self, platform: str) -> "Call":
        """This call of the code for `platform`, whose `Scratch` may put dims in another order."""
        instance = self.instance.definition.on(platform).instance(self.instance.arguments)
        sizes = tuple(self.named_sizes[name] for name in instance.signature.dim_names)
        return replace(self, instance=instance, sizes=sizes)

    def batch_shape(self, operand_shapes: Sequence[Shape]) -> Shape:
        return self.batch or tuple(
            next((shape[axis] for shape in operand_shapes if shape[axis] != 1), 1)
            for axis in range(self.batch_rank)
        )

    def tuned(self, platform: str, avals: Sequence[Any]) -> tuple[Shape, Tuning]:
        """The batch shape, and the tuning to offer, given the operands and then the results."""
        pairs = zip((*self.operands, *self.results), avals, strict=True)
        batches = {param.name: aval.shape[: self.batch_rank] for param, aval in pairs}
        batch = self.batch_shape(list(batches.values()))
        suit = choose if platform == "cpu" else choose_for_cuda
        return batch, suit(self.instance.signature, self.named_sizes, batch, batches)

    def result_shape(self, result: ArrayParam, batch: Shape) -> Shape:
        if result.role is Role.SUM:
            kept = self.kept[self.results.index(result)]
            batch = tuple(n if keep else 1 for n, keep in zip(batch, kept, strict=True))
        return batch + self.lengths(result.dims)

    def lengths(self, dims: Sequence[Dim]) -> Shape:
        sizes = self.named_sizes
        return tuple(evaluate(dim, sizes) for dim in dims)
