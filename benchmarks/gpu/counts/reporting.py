"""Judges each row against the targets, and formats the table."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from benchmarks import harness
from benchmarks.gpu.counts.children import Failure
from benchmarks.gpu.counts.machine_code import Code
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

    @property
    def sides(self) -> dict[str, Side | Failure]:
        return {"Ferrule": self.ferrule, "hand-written": self.hand}

    @property
    def verdict(self) -> str:
        if isinstance(self.ferrule, Failure) or isinstance(self.hand, Failure):
            return "failed"
        misses = {
            "sectors": self.ferrule.sectors > MOST_SECTORS * self.hand.sectors,
            "atomics": self.ferrule.atomics > MOST_ATOMICS * self.hand.atomics,
            "spills": self.ferrule.code and self.ferrule.code.spilled,
            "findings": self.ferrule.findings,
        }
        missed = ", ".join(name for name, is_missed in misses.items() if is_missed)
        return f"missed: {missed}" if missed else "met"


def table(rows: Sequence[Row]) -> str:
    has_code = any(isinstance(s, Side) and s.code for row in rows for s in row.sides.values())
    code = _CODE if has_code else {}
    lines = [["Work", *code, *_COUNTS, "Race", "Targets"]]
    for row in rows:
        sides = row.sides.values()
        cells = [_pair([getattr(side, "code", None) for side in sides], n) for n in code.values()]
        cells += [_pair(sides, n, with_ratio=n != "threads") for n in _COUNTS.values()]
        lines.append([row.name, *cells, _race(row.ferrule), row.verdict])
    return harness.markdown(lines)


def notes(row: Row) -> Iterator[str]:
    for label, side in row.sides.items():
        found = [f"failed: {side.cause}"] if isinstance(side, Failure) else _remarks(side)
        yield from (f"{label}: {each}" for each in found)


def _remarks(side: Side) -> Iterator[str]:
    yield from side.findings or ()
    if side.by_xla:
        yield f"{side.by_xla:,} of the sectors are moved by XLA, around the call"
    if side.code:
        yield from (f"in doubt: {each}" for each in _differences(side, side.code))


def _differences(side: Side, code: Code) -> Iterator[str]:
    """Signs that the host compiler has not made the same accesses as nvcc."""
    sites = sum({each.kernel: each.sites for each in side.kernels}.values())
    if sites > code.sites:
        yield f"{sites} instructions access memory on the simulator, and {code.sites} for nvcc"
    for name in ("widest_load", "widest_store"):
        seen, real = max(getattr(each, name) for each in side.kernels), getattr(code, name)
        # A failure's message is stored in words of up to eight bytes.
        if seen != real and max(seen, real) > 8:
            what = name.replace("_", " ")
            yield f"the {what} has {seen} bytes on the simulator, and {real} for nvcc"


def launches(row: Row) -> Iterator[str]:
    for label, side in row.sides.items():
        for each in side.launches if isinstance(side, Side) else ():
            yield (
                f"{label}, {each.kernel or 'copies and fills'}: {each.threads:,} threads, "
                f"{each.atomics:,} atomics, {each.sectors:,} sectors; loads of up to "
                f"{each.widest_load} bytes, stores of up to {each.widest_store}"
            )


def _pair(holders: Iterable[object], name: str, with_ratio: bool = False) -> str:
    """A side that failed has no figures."""
    own, hand = (getattr(holder, name, None) for holder in holders)
    text = " / ".join("-" if each is None else f"{each:,}" for each in (own, hand))
    if not with_ratio or not own or hand is None:
        return text
    return f"{text} ({own / hand:.2f}x)" if hand else f"{text} (∞)"


def _race(side: Side | Failure) -> str:
    if isinstance(side, Failure) or side.findings is None:
        return "-"
    return "found" if any(each.startswith("data-race") for each in side.findings) else "none"
