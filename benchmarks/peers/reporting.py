"""Prints the tables in Markdown, and judges them against the speeds to reach."""

import statistics
from collections.abc import Sequence

from .measuring import PEERS, Row


def print_line(cells: Sequence[str]) -> None:
    print(f"| {cells[0]:<14} |", " | ".join(f"{cell:>9}" for cell in cells[1:]), "|", flush=True)


def multiple(ratio: float) -> str:
    return f"{ratio:.2f}x" if ratio >= 0.01 else f"{ratio:.1g}x"


def print_header(mode: str, peers: Sequence[str]) -> None:
    print(f"\n{mode.capitalize()}, in ms. Above 1x Ferrule is faster than the best peer.\n")
    figures = ["Ferrule", *peers, "vs best", "build s"]
    print_line(["Problem", *figures])
    print_line(["---", *["---:"] * len(figures)])


def print_row(row: Row, peers: Sequence[str]) -> None:
    times = [row.seconds.get(contender) for contender in ("Ferrule", *peers)]
    ratio = row.speed(peers)
    print_line(
        [
            row.name,
            *(f"{1e3 * seconds:.2f}" if seconds else "-" for seconds in times),
            multiple(ratio) if ratio else "-",
            "-" if row.build_seconds is None else f"{row.build_seconds:.1f}",
        ]
    )


def print_summary(rows: Sequence[Row], peers: Sequence[str]) -> None:
    print()
    for title, some in (("the best peer", peers), *((peer, [peer]) for peer in peers)):
        if ratios := [ratio for row in rows if (ratio := row.speed(some))]:
            mean = multiple(statistics.geometric_mean(ratios))
            wins = sum(ratio >= 1 for ratio in ratios)
            print(f"- Geometric mean against {title}: {mean}; ahead on {wins} of {len(ratios)}")
    for row in rows:
        for failure in row.failures:
            print(f"- NOT TIMED, {row.name}: {failure}")
    for row in rows:
        if row.explain:
            print(f"\n```text\n{row.explain}\n```")


def judge(rows: Sequence[Row], values: float, gradients: float, worst: float) -> bool:
    """Whether Ferrule reaches these speeds. Prints what falls short, and last a line of figures."""
    figures, faults = [], []
    for mode, wanted in (("values", values), ("gradients", gradients)):
        ratios = {}
        for row in (row for row in rows if row.mode == mode):
            ratio = row.speed(PEERS[mode])
            # Against fewer peers, or fewer forms of one, Ferrule would look faster than it is.
            if ratio is None or row.failures or set(row.seconds) != {"Ferrule", *PEERS[mode]}:
                faults.append(f"{mode} of {row.name}: not every contender was timed")
                continue
            ratios[row.name] = ratio
            if not ratio >= worst:
                faults.append(f"{mode} of {row.name}: {ratio:.4g}x is below {worst:g}x")
        if not ratios:
            faults.append(f"{mode}: no row was measured")
            figures.append(f"{mode} not measured")
            continue
        mean = statistics.geometric_mean(ratios.values())
        slowest = min(ratios, key=ratios.__getitem__)
        if not mean >= wanted:
            faults.append(f"{mode}: the geometric mean, {mean:.4g}x, is below {wanted:g}x")
        figures.append(f"{mode} {multiple(mean)} (worst {slowest} {multiple(ratios[slowest])})")
    print("", *(f"FAILS, {fault}" for fault in faults), ", ".join(figures), sep="\n")
    return not faults
