"""Results that depend on earlier calls, or on anything else but the operands and attributes."""

from collections.abc import Iterator
from dataclasses import replace

from ferrule._check import memory, replay
from ferrule._check.calls import Death, Outcome
from ferrule._check.children import Child
from ferrule._check.report import Finding
from ferrule._check.subject import Subject

_REPEATS = 300


def _judge(subject: Subject, outcome: Outcome, when: str) -> Iterator[Finding]:
    """Compares a later run of the recorded call with its first."""
    call = subject.call
    yield from memory.from_faults(call, outcome, f" {when}")
    failure = outcome.error is not None and f"the call fails with {outcome.error!r}"
    if outcome.death:
        if outcome.death.is_sure:
            yield memory.from_death(call, outcome.death, f" {when}")
    elif difference := failure or subject.mismatch(outcome.results, subject.base.results):
        seen = f"The same operands give another result {when}: {difference}."
        yield call.site.finding("hidden-state", seen)


def find_dependence(subject: Subject, *, quiet: bool) -> Iterator[Finding]:
    """`quiet` says that the handler does no I/O, and so may be called hundreds of times."""
    call, patience = subject.call, subject.patience
    # What a call leaves behind counts even if it returned an error.
    harmless = [v for v in subject.variants if not v.outcome.faults and not v.outcome.simulated]
    # One child serves until something shows, since forks are most of a check's cost.
    with subject.child() as child:
        for when in ("in another process", "on the second call"):
            yield from _judge(subject, child.observe(patience, replay.run, call), when)
        jobs = [(call, subject.base.results)]
        ends = child.ask(patience, replay.repeat, jobs, _REPEATS, 0.05) if quiet else None
        if isinstance(ends, Death):
            died = Outcome(death=ends, faults=child.faults())
            yield from _judge(subject, died, "after many calls")
        elif ends:
            yield from _judge(subject, ends[0][1], f"on call {ends[0][0] + 2}")
        for variant in harmless:
            if variant.then:
                yield from _judge(subject, variant.then, f"after a call with {variant.change}")
        dirty = child.observe(patience, replay.run, replace(call, dirty_heap=True))
        yield from _judge(subject, dirty, "when malloc returns memory that is not zeroed")
        yield from _before_variants(subject, child)
        yield from _by_address(subject, child)


def _before_variants(subject: Subject, child: Child) -> Iterator[Finding]:
    for variant in (each for each in subject.variants if each.outcome.clean):
        after = child.run_each(subject.patience, [subject.call, variant.call])[-1]
        if any(fault.retired for fault in after.faults):
            yield from memory.from_faults(variant.call, after)
        if not after.returned:
            break
        if difference := subject.mismatch(after.results, variant.outcome.results, variant.call):
            seen = (
                f"A call with {variant.change} gives another result when it is not the first "
                f"call: {difference}."
            )
            yield subject.call.site.finding("hidden-state", seen)


def _by_address(subject: Subject, child: Child) -> Iterator[Finding]:
    call = subject.call
    for variant in subject.others[:2]:
        outcome = child.observe(subject.patience, replay.run_in_same_buffers, call, variant.call)
        difference = outcome.returned and subject.mismatch(outcome.results, variant.outcome.results)
        if difference:
            seen = (
                "The handler remembers a buffer by its address. When new values arrive at the "
                f"addresses of the last call, {difference}."
            )
            yield call.site.finding("stale-pointer", seen)
