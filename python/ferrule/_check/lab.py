"""Starts the child processes of one check, and makes calls in them."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, Self

from ferrule._check import replay
from ferrule._check.calls import Call, Outcome
from ferrule._check.children import Child, DiedError
from ferrule._check.replay import Setup

# Large calls get this much longer before they count as hung.
_SECONDS_PER_BYTE = 1e-6
_SIMULATOR_SLOWDOWN = 3


class Lab:
    """What the experiments of one check share."""

    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        # Libraries that work in a fork only as a fresh copy, having lost their threads.
        self.copied: frozenset[str] = frozenset()
        # The simulated targets and ops that have instrumented builds.
        self.prepared: set[str | bytes] = set()
        self._forker = ThreadPoolExecutor(1, "ferrule.check")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._forker.shutdown()

    def patience(self, call: Call) -> float:
        slowdown = _SIMULATOR_SLOWDOWN if call.site.origin == "simulator" else 1
        return slowdown * (self.timeout + call.size * _SECONDS_PER_BYTE)

    @contextlib.contextmanager
    def child(self, copied: frozenset[str] = frozenset()) -> Iterator[Child]:
        with Child(self._forker) as child:
            if libraries := self.copied | copied:
                child.ask(self.timeout, replay.use_copies, libraries)
            yield child


def observe(child: Child, timeout: float, function: Callable[..., Outcome], *args: Any) -> Outcome:
    """The outcome of a function of `replay`, with the faults that it caused and its death."""
    try:
        outcome = child.ask(timeout, function, *args)
    except DiedError as error:
        outcome = Outcome(death=error.death)
    return replace(outcome, faults=child.faults() + outcome.faults)


def run_each(child: Child, timeout: float, calls: Sequence[Call]) -> list[Outcome]:
    """Makes the calls in turn. The list is shorter if the child dies."""
    outcomes = []
    for call in calls:
        outcomes.append(observe(child, timeout, replay.run, call, Setup()))
        if outcomes[-1].death:
            break
    return outcomes
