"""Races among one call's threads, and between calls that overlap."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ferrule._check import replay
from ferrule._check.calls import Call, Death, Outcome
from ferrule._check.report import Finding
from ferrule._check.subject import Subject
from ferrule._check.values import differing, widen

_STALLED_CALLS = 8
_ROUNDS = 8


def race_within(call: Call, seen: str) -> Finding:
    seen = f"The result depends on the timing of the handler's own threads. {seen}"
    fix = "give each task its own part of the result and its own scratch, or use atomics or a lock."
    return call.site.finding("data-race", seen, fix)


def schedules(subject: Subject) -> list[Outcome]:
    """Outcomes of a threaded call with its threads held up in various ways."""
    calls = [replace(subject.call, stalled=True)] * _STALLED_CALLS
    outcomes = subject.sequence([*calls, replace(subject.call, held=True)])
    return list(itertools.takewhile(lambda outcome: outcome.returned, outcomes))


def order_is_free(subject: Subject, outcomes: list[Outcome]) -> bool:
    """Whether the threads append to the result, so that the same values come in any order."""
    base = subject.base.results
    others = [each.results for each in outcomes if subject.mismatch(each.results, base)]
    pairs = (pair for results in others for pair in zip(results, base, strict=True))
    in_order = ([np.sort(widen(each.values)) for each in pair] for pair in pairs)
    return bool(others) and not any(differing(got, expected).any() for got, expected in in_order)


def find_race_within(subject: Subject, outcomes: list[Outcome]) -> Iterator[Finding]:
    for outcome in outcomes:
        if difference := subject.mismatch(outcome.results, subject.base.results):
            yield race_within(subject.call, f"When some are delayed, {difference}.")


def find_race_between(subject: Subject) -> Iterator[Finding]:
    jobs = [(subject.call, subject.base.results)]
    # A call with other results overwrites shared memory with something that shows.
    others = sorted(subject.others, key=lambda other: other.outcome.results == subject.base.results)
    jobs += [(other.call, other.outcome.results) for other in others[:1]] or jobs
    with subject.child() as child:
        # Rounding that varies ends a round early, so there are several.
        for _ in range(_ROUNDS):
            ends = child.ask(2 * subject.patience, replay.repeat, jobs, 10**9, 0.25)
            if isinstance(ends, Death) and ends.is_sure:
                yield _race_between(subject.call, f"the handler {ends.text}")
            if not isinstance(ends, list):
                return
            for (_, outcome), (_, expected) in zip(ends, jobs, strict=True):
                failure = outcome.error and f"one fails with {outcome.error!r}"
                if seen := failure or subject.mismatch(outcome.results, expected):
                    yield _race_between(subject.call, seen)


def _race_between(call: Call, seen: str) -> Finding:
    seen = (
        f"Each call is right alone, but when two overlap, {seen}. They share memory, such as a "
        "static buffer. XLA overlaps independent calls, and those of several devices or threads."
    )
    fix = "make scratch memory local or thread_local, ask for it as a result, or hold a lock."
    return call.site.finding("data-race", seen, fix)
