"""JAX's own `pure_callback` and `io_callback`, which run in the caller's process.

JAX copies their arrays, so they cannot misuse memory. But the checker runs a program many times,
and a callback must neither repeat its effects nor make those runs differ.
"""

import collections
from collections.abc import Callable
from typing import Any

import numpy as np

from ferrule._check.calls import Site
from ferrule._check.report import Finding
from ferrule._check.values import differing


class Callbacks:
    """Stands between the programs of one check and their Python callbacks."""

    def __init__(self) -> None:
        self.findings: list[Finding] = []
        self._answers: dict[Any, list[list[Any]]] = collections.defaultdict(list)
        self.turns: collections.Counter[Any] = collections.Counter()  # Each run starts them anew.

    def wrap(self, callback: Callable[..., Any], kind: str) -> Callable[..., Any]:
        def evaluate(args: tuple[Any, ...]) -> list[Any]:
            return [np.array(result) for result in callback(*args)]

        def effectful(*args: Any) -> list[Any]:
            """Runs in the first run of the program. Later runs get the same answers."""
            answers, turn = self._answers[callback], self.turns[callback]
            self.turns[callback] += 1
            if turn >= len(answers):
                answers.append(evaluate(args))
            return answers[min(turn, len(answers) - 1)]

        def pure(*args: Any) -> list[Any]:
            results = evaluate(args)
            if not self._answers[callback]:
                self._answers[callback].append([])
                if any(differing(a, b).any() for a, b in zip(evaluate(args), results, strict=True)):
                    self.findings.append(_impure(callback))
            return results

        return pure if kind == "pure_callback" else effectful


def _impure(callback: Any) -> Finding:
    name = getattr(getattr(callback, "callback_func", None), "__name__", "")
    seen = "The callback gave two different results for the same arguments."
    fix = "pass the state in and out as arrays, or use jax.experimental.io_callback."
    return Site("", f"jax.pure_callback({name})", None, True).finding("hidden-state", seen, fix)
