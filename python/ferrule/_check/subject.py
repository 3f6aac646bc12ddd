"""A recorded call under examination, with the means to replay it and to judge a difference."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ferrule._check import replay
from ferrule._check.calls import Buffer, Call, Outcome, Values
from ferrule._check.children import Child, Lab
from ferrule._check.values import differing, magnitude, show
from ferrule._check.variants import altered

# A handler that takes longer gets only the first variant that works.
_SLOW_SECONDS = 0.5


@dataclass(frozen=True)
class Variant:
    """An altered call, and its outcome as the first call of a process."""

    change: str
    call: Call
    outcome: Outcome
    then: Outcome | None = None  # of the recorded call, made next


@dataclass(frozen=True)
class Subject:
    """Every trial starts from the same state, in a new child."""

    lab: Lab
    call: Call
    # Whether the function's results depend on the masked elements of one of the call's results.
    matters: Callable[[int, Values], bool]
    prelude: tuple[Call, ...] = ()  # earlier calls that this one needs
    copied: frozenset[str] = frozenset()

    @contextlib.contextmanager
    def child(self) -> Iterator[Child]:
        with self.lab.child(self.copied) as child:
            child.run_each(self.lab.timeout, self.prelude)
            yield child

    @cached_property
    def base(self) -> Outcome:
        """The call as it is, with zeros in its results."""
        with self.child() as child:
            return child.observe(self.lab.patience(self.call), replay.run, self.call)

    @property
    def patience(self) -> float:
        """Altered data may send a correct handler into an endless loop, which is not waited out."""
        return 1.5 + 20 * self.base.seconds + self.call.size * 1e-7

    def sequence(self, calls: Iterable[Call]) -> list[Outcome]:
        """Makes the calls in one child, for as long as it lives."""
        with self.child() as child:
            return child.run_each(self.patience, calls)

    def trial(self, call: Call | None = None, **changes: Any) -> Outcome:
        return self.sequence([replace(call or self.call, **changes)])[0]

    @cached_property
    def variants(self) -> list[Variant]:
        tried: list[Variant] = []
        for change, other in altered(self.call).items():
            if self.base.seconds > _SLOW_SECONDS and any(map(self._has_other_data, tried)):
                break
            if other != self.call and all(other != variant.call for variant in tried):
                tried.append(Variant(change, other, *self.sequence([other, self.call])))
        return tried

    @property
    def others(self) -> list[Variant]:
        """The variants that ran well and differ from the call in their operands' values alone."""
        return list(filter(self._has_other_data, self.variants))

    def _has_other_data(self, variant: Variant) -> bool:
        return variant.outcome.clean and variant.call.signature == self.call.signature

    @cached_property
    def _inputs(self) -> float:
        return magnitude(operand.values for operand in self.call.operands)

    def differing(self, got: Buffer, expected: Buffer) -> Values:
        return differing(got.values, expected.values, self._inputs)

    def mismatch(
        self, got: Sequence[Buffer], expected: Sequence[Buffer], call: Call | None = None
    ) -> str | None:
        """Describes the first difference beyond rounding in something that the function uses."""
        call = call or self.call
        for index, (ours, theirs) in enumerate(zip(got, expected, strict=True)):
            wrong = self.differing(ours, theirs)
            if not wrong.any():
                continue
            own = self.call.results[index]
            if ours.shape == own.shape:
                mask = wrong
            elif ours.shape[1:] == own.shape:
                mask = np.asarray(wrong.reshape(ours.shape[0], -1).any(axis=0))
            else:
                mask = np.ones(own.size // own.dtype.itemsize, bool)
            if self.matters(index, mask):
                first = int(np.argmax(wrong))
                return (
                    f"{call.describe(~index)} has {show(ours.values[first])} rather than "
                    f"{show(theirs.values[first])} as {call.element(~index, first)}"
                )
        return None
