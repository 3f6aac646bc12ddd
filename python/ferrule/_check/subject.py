"""A recorded call under examination, with the means to replay it and to judge a difference."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ferrule._check import replay
from ferrule._check.calls import Buffer, Call, Outcome, Values
from ferrule._check.children import Child
from ferrule._check.lab import Lab
from ferrule._check.replay import PLAIN, Setup
from ferrule._check.values import differing, magnitude, show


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
            return child.observe(self.lab.patience(self.call), replay.run, self.call, PLAIN)

    @property
    def patience(self) -> float:
        """Altered data may send a correct handler into an endless loop, which is not waited out."""
        return 1.5 + 20 * self.base.seconds + self.call.size * 1e-7

    def sequence(self, calls: Sequence[Call], setups: Sequence[Setup] = ()) -> list[Outcome]:
        """Makes the calls in one child, for as long as it lives."""
        with self.child() as child:
            return child.run_each(self.patience, calls, setups)

    def repeated(self, *setups: Setup) -> list[Outcome]:
        return self.sequence([self.call] * len(setups), setups)

    def trial(self, call: Call | None = None, setup: Setup = PLAIN) -> Outcome:
        return self.sequence([call or self.call], [setup])[0]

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
