"""The builds that a bundle holds, not knowing its calls."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ferrule._bundles import machines
from ferrule._bundles.request import Sizes
from ferrule._derivatives.definition import first_derivatives
from ferrule._errors import CompileError
from ferrule._programs.instance import Build, Instance
from ferrule._programs.tuning import Tuning, general
from ferrule._runtime import Stride
from ferrule._signature.dims import names_in
from ferrule._signature.model import Kind, Role, Signature


@dataclass(frozen=True, eq=False)
class Task:
    number: int  # Of the op.
    target: str
    primal: Instance
    instance: Instance  # The primal, or one of its derivatives.
    tuning: Tuning
    computes: str

    def __str__(self) -> str:
        sizes = "".join(f" {name}={size}" for name, size in self.tuning.sizes)
        strides = general(self.instance.signature).strides
        is_general = self.target == machines.CUDA or self.tuning.strides == strides
        subject = f"{self.primal} {self.computes}".removesuffix(" op")
        return f"{subject}{sizes}{'' if is_general else ' tuned'} for {self.target}"

    def run(self) -> Build | CompileError | TypeError:
        platform = "cuda" if self.target == machines.CUDA else "cpu"
        try:
            build = self.instance.definition.build(self.instance, platform, self.tuning)
            return replace(build, code=build.finished())
        except (CompileError, TypeError) as error:
            return error


def tasks_for(
    number: int, target: str, primal: Instance, sizes: Sequence[Sizes], derivatives: bool
) -> Iterator[Task]:
    """The op's own build for any call comes first."""
    platform = "cuda" if target == machines.CUDA else "cpu"
    forms = first_derivatives(primal, platform) if derivatives else []
    for instance in (primal, *(form.instance({}) for form in forms)):
        strides = general(instance.signature, platform).strides
        for each in sizes if platform == "cpu" else [()]:
            tuning = Tuning(strides, each, large=True)
            yield Task(number, target, primal, instance, tuning, instance.definition.computes)
    for tuning in _for_common_calls(primal.signature, sizes if platform == "cpu" else []):
        yield Task(number, target, primal, primal, tuning, "op")


def _for_common_calls(signature: Signature, sizes: Sequence[Sizes]) -> Iterator[Tuning]:
    """A loop along the batch vectorises far better if it knows which arrays its members share."""
    views = [p for p in signature.arguments if p.role is Role.IN and p.dims]
    if signature.kind is not Kind.KERNEL or signature.grid or signature.has_team or not views:
        return
    counts = range(len(views) + 1) if len(views) <= 2 else (0, len(views))
    names = {name for view in views for dim in view.dims for name in names_in(dim)}
    for each, count in itertools.product(sizes, counts):
        # Sharing nothing helps only where the distance between members is then a constant.
        if count == len(signature.arguments) or (count == 0 and not names <= dict(each).keys()):
            continue
        for shared in itertools.combinations(views, count):
            strides = (
                Stride.SHARED if p in shared or p.role in (Role.SUM, Role.SCRATCH) else Stride.DENSE
                for p in signature.arrays
            )
            yield Tuning(tuple(strides), each, large=True)
