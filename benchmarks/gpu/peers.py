"""The kernels of `make bench-peers` beside the forms of `jax.numpy`, in batches that fill a GPU."""

import functools
import statistics
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import numpy as np

from benchmarks import harness
from benchmarks.gpu import cases, rows
from benchmarks.harness import FERRULE, JNP, Result, Row
from benchmarks.peers import jitted, with_ferrule, with_jax
from benchmarks.peers.measuring import error_of
from benchmarks.peers.workloads import PROBLEMS

_BATCH, _QUEUED, _ROUNDS = 8, 4, 3


def _row(name: str, is_gradient: bool, setting: rows.Setting) -> Callable[[], Row]:
    """Compiles at once, and takes the device's memory only when the row is asked for."""
    problem = PROBLEMS[name]()
    source = Path(with_ferrule.__file__).with_name(f"{problem.family}.cc")
    op = getattr(cases.library(source, setting.simulated), name)
    forms = {FERRULE: functools.partial(op, **with_ferrule.SIZES.get(name, {}))}
    forms |= {f"{JNP} {label}": form for label, form in with_jax.FORMS[name, is_gradient].items()}
    batch = 1 if setting.simulated else _BATCH
    given = [np.stack([each] * batch) for each in jitted.arguments(problem, is_gradient)]
    programs = {
        label: jax.jit(jax.vmap(jitted.traced(form, problem, is_gradient))).lower(*given).compile()
        for label, form in forms.items()
    }

    def make() -> Row:
        arguments = jax.device_put(given)
        last = {
            label: [each[-1] for each in program(*arguments)] for label, program in programs.items()
        }
        for label, results in last.items():
            if (error := error_of(results, last[FERRULE])) > problem.tolerance:
                raise AssertionError(f"{name}: {label} is off by {error:.1e}")
        return Row(
            f"{name} {'gradient' if is_gradient else 'value'}",
            {label: _queued(program, arguments) for label, program in programs.items()},
            calls=_QUEUED,
            incomparable=tuple(programs),  # They have been compared, by their norms.
            rounds=min(setting.rounds, _ROUNDS),
        )

    return make


def _queued(program: Callable[..., Any], arguments: Sequence[jax.Array]) -> Callable[[], Any]:
    return lambda: [program(*arguments) for _ in range(_QUEUED)][-1]


def build(only: str, setting: rows.Setting) -> list[Callable[[], Row]]:
    # Products would otherwise keep ten bits of each factor, and so be other work.
    jax.config.update("jax_default_matmul_precision", "highest")
    chosen = [(name, mode) for name in PROBLEMS if only in name for mode in (False, True)]
    with ThreadPoolExecutor() as pool:
        return list(pool.map(lambda each: _row(*each, setting), chosen))


def measure(row: Row) -> Result:
    """Only the fastest form counts."""
    seconds = dict(harness.measure(row).seconds)
    return Result(row, {FERRULE: seconds.pop(FERRULE), JNP: min(seconds.values())})


def summary(results: Sequence[Result]) -> Iterator[str]:
    for mode in ("value", "gradient"):
        if speeds := [each.speed(JNP) for each in results if each.row.name.endswith(mode)]:
            mean = statistics.geometric_mean(speeds)
            yield f"{mode.title()}s: {mean:.2f}x jax.numpy, as the geometric mean of {len(speeds)}."
