"""Judges each row against the targets, and formats the table."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from benchmarks import harness
from benchmarks.gpu.counts.children import Failure
from benchmarks.gpu.counts.measuring import Side

MOST_SECTORS, MOST_ATOMICS = 1.25, 1.5

LEGEND = f"""\
Each cell is Ferrule / hand-written. These are counts, not speeds: nothing ran on a GPU.
Targets: at most {MOST_SECTORS}x the sectors and {MOST_ATOMICS}x the atomics, no spill, no finding.
"With a cache" counts a block's loads of a sector once. Local memory and spills are in bytes."""

_COUNTS = {
    "Threads": "threads",
    "Atomics": "atomics",
    "Sectors": "sectors",
    "With a cache": "uncached",
}
_CODE = {
    "Registers": "registers",
    "Local": "local",
    "Spills": "spilled",
    "Instructions": "instructions",
    "Barriers": "barriers",
}


@dataclass(frozen=True)
class Row:
    name: str
    ferrule: Side | Failure
    hand: Side | Failure
    findings: str | Failure | None = None  # Of `ferrule.check`, if it ran.

    @property
    def failures(self) -> dict[str, Failure]:
        parts = {"Ferrule": self.ferrule, "hand-written": self.hand, "ferrule.check": self.findings}
        return {label: part for label, part in parts.items() if isinstance(part, Failure)}

    @property
    def verdict(self) -> str:
        if isinstance(self.ferrule, Failure) or isinstance(self.hand, Failure):
            return "failed"
        misses = {
            "sectors": self.ferrule.sectors > MOST_SECTORS * self.hand.sectors,
            "atomics": self.ferrule.atomics > MOST_ATOMICS * self.hand.atomics,
            "spills": self.ferrule.code and self.ferrule.code.spilled,
            "check": self.findings,
        }
        missed = ", ".join(name for name, is_missed in misses.items() if is_missed)
        return f"missed: {missed}" if missed else "met"


def table(rows: Sequence[Row]) -> str:
    has_code = any(isinstance(row.hand, Side) and row.hand.code for row in rows)
    code = _CODE if has_code else {}
    lines = [["Work", *code, *_COUNTS, "ferrule.check", "Targets"]]
    for row in rows:
        cells = [_pair(row, lambda side, n=name: getattr(side.code, n)) for name in code.values()]
        for name in _COUNTS.values():
            cells.append(_pair(row, lambda side, n=name: getattr(side, n), name != "threads"))
        lines.append([row.name, *cells, _checked(row), row.verdict])
    return harness.markdown(lines)


def notes(row: Row) -> Iterator[str]:
    for label, failure in row.failures.items():
        yield f"{label} failed: {failure.cause}"
    if isinstance(row.findings, str) and row.findings:
        yield row.findings
    for label, side in (("Ferrule's", row.ferrule), ("the hand-written", row.hand)):
        if isinstance(side, Failure):
            continue
        if side.by_xla:
            yield f"{side.by_xla:,} of {label} sectors are moved by XLA, around the call"
        for name in ("widest_load", "widest_store") if side.code else ():
            seen, real = max(getattr(each, name) for each in side.kernels), getattr(side.code, name)
            # A failure's message is stored in words of up to eight bytes.
            if seen != real and max(seen, real) > 8:
                what = f"{label} {name.replace('_', ' ')}"
                yield f"in doubt: {what} has {seen} bytes on the simulator, and {real} for nvcc"


def launches(row: Row) -> Iterator[str]:
    for label, side in (("Ferrule", row.ferrule), ("hand-written", row.hand)):
        for each in side.launches if isinstance(side, Side) else ():
            yield (
                f"{label}, {each.kernel or 'copies and fills'}: {each.threads:,} threads, "
                f"{each.atomics:,} atomics, {each.sectors:,} sectors; loads of up to "
                f"{each.widest_load} bytes, stores of up to {each.widest_store}"
            )


def _pair(row: Row, figure: Callable[[Side], int], with_ratio: bool = False) -> str:
    own, hand = (figure(s) if isinstance(s, Side) else None for s in (row.ferrule, row.hand))
    text = " / ".join("-" if each is None else f"{each:,}" for each in (own, hand))
    if not with_ratio or not own or hand is None:
        return text
    return f"{text} ({own / hand if hand else math.inf:.2f}x)".replace("infx", "∞")


def _checked(row: Row) -> str:
    if row.findings is None:
        return "not run"
    if isinstance(row.findings, Failure):
        return "failed"
    return "race" if "data-race" in row.findings else "see below" if row.findings else "no race"
