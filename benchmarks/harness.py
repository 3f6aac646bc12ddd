"""Checks that contenders agree, times them in turn, and formats the result."""

import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

FERRULE, JNP, WARP, PLAIN, TUNED = "Ferrule", "jax.numpy", "Warp", "plain handler", "tuned handler"
UNSAFE = "safe=False"
COLUMNS = (FERRULE, JNP, TUNED, UNSAFE)

_ROUND_SECONDS = 0.03


@dataclass(frozen=True)
class Row:
    """One piece of work. A contender whose label is not in `COLUMNS` goes in the last column."""

    name: str
    contenders: Mapping[str, Callable[[], Any]]
    # For a contender, the least that Ferrule's speed should be as a multiple of its speed.
    targets: Mapping[str, float] = field(default_factory=dict)
    spread: float | None = None  # The most that the slowest may take, as a multiple of the fastest.
    calls: int = 1  # The calls that one run makes; times are for each.
    tolerance: float = 1e-4  # Of a result's largest magnitude.
    incomparable: tuple[str, ...] = ()  # Contenders that compute something else.
    headline: bool = False  # Whether it counts in the geometric mean of the kernels.
    rounds: int = 11


@dataclass(frozen=True)
class Result:
    row: Row
    seconds: Mapping[str, float]

    def speed(self, label: str) -> float:
        """Ferrule's speed as a multiple of a contender's."""
        return self.seconds[label] / self.seconds[FERRULE]

    @property
    def missed(self) -> list[str]:
        slow = [label for label, least in self.row.targets.items() if self.speed(label) < least]
        spread = max(self.seconds.values()) / min(self.seconds.values())
        return [*slow, "spread"] if self.row.spread and spread > self.row.spread else slow


def jitted(function: Callable[..., Any], *arguments: Any) -> Callable[[], Any]:
    compiled = jax.jit(function)
    return lambda: compiled(*arguments)


def in_loop(step: Callable[[Any], Any], start: Any, calls: int) -> Callable[[], Any]:
    return jitted(lambda x: jax.lax.fori_loop(0, calls, lambda _, carry: step(carry), x), start)


def assert_close(results: Any, expected: Any, tolerance: float, what: str) -> None:
    """`tolerance` is a share of each result's largest magnitude."""
    for got, wanted in zip(jax.tree.leaves(results), jax.tree.leaves(expected), strict=True):
        if got.shape == wanted.shape and _is_close(got, wanted, tolerance):
            continue
        # NumPy is slower and cannot compare bfloat16, but says what differs.
        got, wanted = (x.astype(np.float32) if x.itemsize < 4 else x for x in (got, wanted))
        error = tolerance * float(np.max(np.abs(wanted)))
        np.testing.assert_allclose(got, wanted, rtol=0, atol=error, equal_nan=False, err_msg=what)


@jax.jit
def _is_close(got: jax.Array, wanted: jax.Array, tolerance: float) -> jax.Array:
    """Spares large arrays the way to the host. It is false for an infinity, which NumPy judges."""
    wanted = wanted.astype(jnp.promote_types(wanted.dtype, jnp.float32))
    return jnp.all(jnp.abs(got - wanted) < tolerance * jnp.max(jnp.abs(wanted)))


def _check(row: Row) -> None:
    expected = row.contenders[FERRULE]()
    for label, run in row.contenders.items():
        if label != FERRULE and label not in row.incomparable:
            assert_close(run(), expected, row.tolerance, f"{row.name}: {label}")


def _time(run: Callable[[], Any], repeats: int) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        result = run()
        if isinstance(result, jax.Array):
            result.block_until_ready()
        else:
            jax.block_until_ready(result)
    return (time.perf_counter() - start) / repeats


def measure(row: Row) -> Result:
    """The contenders take turns, so that a slow spell of the machine falls on all alike."""
    _check(row)
    repeats = {}
    for label, run in row.contenders.items():
        once = _time(run, 1)
        if once < 10 * _ROUND_SECONDS:  # That may have been its first run.
            once = _time(run, 2)
        repeats[label] = max(1, round(_ROUND_SECONDS / once))
    rounds = [
        {label: _time(run, repeats[label]) for label, run in row.contenders.items()}
        for _ in range(row.rounds)
    ]
    medians = {label: statistics.median(times[label] for times in rounds) for label in repeats}
    return Result(row, {label: seconds / row.calls for label, seconds in medians.items()})


def _duration(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= 0.9995 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e9:.3g} ns"


def _cell(result: Result, label: str) -> str:
    if label not in result.seconds:
        return ""
    speed = result.speed(label)
    ratio = "" if label == FERRULE else f" ({speed:.{0 if speed >= 100 else 2 - (speed >= 10)}f}x)"
    return _duration(result.seconds[label]) + ratio


def table(results: Iterable[Result], columns: Sequence[str] = COLUMNS) -> str:
    """Markdown. A ratio above 1 means that Ferrule is faster."""
    lines = [["Work", *columns, "other", "targets"]]
    for result in results:
        others = [f"{x}: {_cell(result, x)}" for x in result.seconds if x not in columns]
        verdict = f"missed: {', '.join(result.missed)}" if result.missed else "met"
        cells = [_cell(result, label) for label in columns]
        has_aim = bool(result.row.targets or result.row.spread)
        lines.append([result.row.name, *cells, "; ".join(others), verdict * has_aim])
    return markdown(lines)


def markdown(lines: list[list[str]]) -> str:
    """A table whose first line is its heading."""
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    ruled = [lines[0], ["-" * width for width in widths], *lines[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in ruled)
