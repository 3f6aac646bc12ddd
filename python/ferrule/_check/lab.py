"""Starts the child processes of one check."""

import contextlib
from concurrent.futures import Executor
from typing import Any

from ferrule._check.callbacks import Callbacks
from ferrule._check.calls import Call
from ferrule._check.children import Child

# Large calls get this much longer before they count as hung.
_SECONDS_PER_BYTE = 1e-6
_SIMULATOR_SLOWDOWN = 3


class Lab:
    """What the experiments of one check share."""

    def __init__(self, timeout: float, forker: Executor) -> None:
        self.timeout, self._forker = timeout, forker
        self.callbacks = Callbacks()
        # Libraries that work in a fork only as a fresh copy, having lost their threads.
        self.copied: frozenset[str] = frozenset()
        # The simulated ops that have instrumented builds.
        self.prepared: set[bytes] = set()
        # The signatures of calls, and the texts of rules, that have had a close look.
        self.examined: set[Any] = set()
        self.targets: list[str] = []  # The names of those that ran.

    def patience(self, call: Call) -> float:
        slowdown = _SIMULATOR_SLOWDOWN if call.site.origin == "simulator" else 1
        return slowdown * (self.timeout + call.size * _SECONDS_PER_BYTE)

    def child(self, copied: frozenset[str] = frozenset()) -> contextlib.closing[Child]:
        return contextlib.closing(Child(self._forker, self.copied | copied))
