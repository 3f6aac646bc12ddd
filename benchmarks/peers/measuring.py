"""Checks the contenders of one row, and times them."""

import contextlib
import ctypes
import math
import os
import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import numpy as np

from .problems import Call, Problem, Variants

PEERS = {"values": ("jax.numpy", "ISPC", "Numba"), "gradients": ("jax.numpy", "Enzyme")}
ROUNDS = 7
ROUND_SECONDS = 0.04

Clock = Callable[[], float]
Entrant = tuple[str, str]  # A contender's name, and the title of one of its variants.


@dataclass
class Row:
    name: str
    mode: str
    errors: dict[str, float] = field(default_factory=dict)  # Of each variant.
    failures: list[str] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)  # Of each contender's fastest variant.
    variants: dict[str, float] = field(default_factory=dict)  # The seconds of each.
    build_seconds: float | None = None
    explain: str | None = None

    def speed(self, peers: Iterable[str]) -> float | None:
        """Ferrule's speed as a multiple of the best of `peers`."""
        times = [self.seconds[peer] for peer in peers if peer in self.seconds]
        if not times or "Ferrule" not in self.seconds:
            return None
        return min(times) / self.seconds["Ferrule"]


def keep_freed_memory() -> None:
    """Otherwise the allocator's luck decides who pays for page faults on a large result."""
    trim_threshold, mmap_max, arena_max = -1, -4, -8  # glibc's names for mallopt.
    with contextlib.suppress(AttributeError):
        for option, value in ((trim_threshold, 2**31 - 1), (mmap_max, 0), (arena_max, 1)):
            ctypes.CDLL(None).mallopt(option, value)


def build_ferrule(module: ModuleType, problem: Problem, gradient: bool) -> tuple[Variants, float]:
    """Its variants, and the CPU time of their build, compilers included."""
    module.op(problem)
    before = os.times()
    found = module.variants(problem, gradient)
    return found, sum(os.times()[:4]) - sum(before[:4])


def error_of(results: Sequence[Any], expected: Sequence[Any]) -> float:
    """The worst of the arrays' relative errors. NaN counts as infinite."""
    errors = []
    for got, want in zip(results, expected, strict=True):
        got, want = np.asarray(got, np.float64), np.asarray(want, np.float64)
        fits = got.shape == want.shape
        errors.append(np.linalg.norm(got - want) / np.linalg.norm(want) if fits else math.inf)
    return float(np.nan_to_num(errors, nan=math.inf, posinf=math.inf).max())


def take_turns(calls: dict[Entrant, Call], clock: Clock, cap: float) -> dict[Entrant, float]:
    """The median seconds of each call. One that has used `cap` seconds sits the rest out."""
    samples: dict[Entrant, list[float]] = {key: [] for key in calls}
    spent = dict.fromkeys(calls, 0.0)
    for _ in range(ROUNDS):
        for key, call in calls.items():
            began = clock()
            while spent[key] < cap and clock() - began < ROUND_SECONDS:
                start = clock()
                call()
                samples[key].append(clock() - start)
                spent[key] += samples[key][-1]
    return {key: statistics.median(times) for key, times in samples.items()}


def checked_calls(
    problem: Problem, modules: dict[str, ModuleType], row: Row
) -> dict[Entrant, Call]:
    """The variants that agree with the first. The others go among the row's failures."""
    gradient = row.mode == "gradients"
    calls, expected = {}, None
    for name, module in modules.items():
        if name not in ("Ferrule", *PEERS[row.mode]):
            continue
        try:
            if name == "Ferrule":
                found, row.build_seconds = build_ferrule(module, problem, gradient)
            else:
                found = module.variants(problem, gradient)
            for label, call in found.items():
                results = call()
                expected = expected or results
                title = f"{name} {label}".strip()
                error = row.errors[title] = error_of(results, expected)
                if error <= problem.tolerance:
                    calls[name, title] = call
                else:
                    row.failures.append(f"{title} is off by {error:.1e}")
        except Exception as error:
            if expected is None:
                raise
            row.failures.append(f"{name} failed: {error}")
    return calls


def measure(
    problem: Problem, mode: str, modules: dict[str, ModuleType], clock: Clock, cap: float
) -> Row:
    row = Row(problem.name, mode)
    times = take_turns(checked_calls(problem, modules, row), clock, cap)
    for (name, title), seconds in times.items():
        row.variants[title] = seconds
        row.seconds[name] = min(seconds, row.seconds.get(name, math.inf))
    return row
