"""The builds of a bundle."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ferrule._bundles import machines, tunings
from ferrule._derivatives.definition import first_derivatives
from ferrule._errors import CompileError
from ferrule._programs.instance import Build, Instance
from ferrule._programs.tuning import Tuning, general, general_for_cuda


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
    number: int, target: str, primal: Instance, sizes: Sequence[tunings.Sizes], derivatives: bool
) -> Iterator[Task]:
    """The op's own build for any call comes first."""
    platform = "cuda" if target == machines.CUDA else "cpu"
    forms = first_derivatives(primal, platform) if derivatives else []
    for instance in (primal, *(form.instance({}) for form in forms)):
        strides = (general if platform == "cpu" else general_for_cuda)(instance.signature).strides
        computes = instance.definition.computes
        for each in sizes if platform == "cpu" else [()]:
            yield Task(
                number, target, primal, instance, Tuning(strides, each, large=True), computes
            )
    for tuning in tunings.for_common_calls(primal.signature, sizes if platform == "cpu" else []):
        yield Task(number, target, primal, primal, tuning, "op")
