"""A recorded call under examination, with the means to replay it and to judge a difference."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ferrule._check import replay
from ferrule._check.calls import Buffer, Call, Outcome, Values
from ferrule._check.children import Child
from ferrule._check.lab import Lab, observe, run_each
from ferrule._check.replay import Setup
from ferrule._check.values import differing, magnitude, show

_PLAIN = Setup()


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
            run_each(child, self.lab.timeout, self.prelude)
            yield child

    @cached_property
    def base(self) -> Outcome:
        """The call as it is, with zeros in its results."""
        with self.child() as child:
            return observe(child, self.lab.patience(self.call), replay.run, self.call, _PLAIN)

    @property
    def patience(self) -> float:
        """Altered data may send a correct handler into an endless loop, which is not waited out."""
        return 1.5 + 20 * self.base.seconds + self.call.size * 1e-7

    def experiment(self, function: Callable[..., Outcome], *args: Any) -> Outcome:
        with self.child() as child:
            return observe(child, self.patience, function, *args)

    def trial(self, call: Call | None = None, setup: Setup = _PLAIN) -> Outcome:
        return self.experiment(replay.run, call or self.call, setup)

    def sequence(self, calls: Sequence[Call]) -> list[Outcome]:
        with self.child() as child:
            return run_each(child, self.patience, calls)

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
