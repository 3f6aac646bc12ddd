"""Results that depend on earlier calls, or on anything else but the operands and attributes."""

from ferrule._check import memory, replay
from ferrule._check.calls import Death, Outcome
from ferrule._check.children import Child
from ferrule._check.replay import Setup
from ferrule._check.report import Finding
from ferrule._check.subject import Subject
from ferrule._check.variants import Variant, with_other_data

_REPEATS = 300


def _judge(subject: Subject, outcome: Outcome, when: str) -> list[Finding]:
    """Compares a later run of the recorded call with its first."""
    call = subject.call
    if findings := memory.from_faults(call, outcome, f" {when}"):
        return findings
    if outcome.death:
        return [memory.from_death(call, outcome.death, f" {when}")] if outcome.death.is_sure else []
    difference = subject.mismatch(outcome.results, subject.base.results)
    if outcome.error is not None:
        difference = f"the call fails with {outcome.error!r}"
    if difference is None:
        return []
    seen = f"The same operands give another result {when}: {difference}."
    return [call.site.finding("hidden-state", seen)]


def find_dependence(subject: Subject, variants: list[Variant], *, quiet: bool) -> list[Finding]:
    """`quiet` says that the handler does no I/O, and so may be called hundreds of times."""
    # One child serves until something shows, since forks are most of a check's cost.
    with subject.child() as child:

        def again(when: str, setup: Setup) -> list[Finding]:
            outcome = child.observe(subject.patience, replay.run, subject.call, setup)
            return _judge(subject, outcome, when)

        return (
            again("in another process", Setup())
            or again("on the second call", Setup())
            or (_on_many_calls(subject, child) if quiet else [])
            or _after_variants(subject, variants)
            or again("when malloc returns memory that is not zeroed", Setup(dirty_heap=True))
            or _before_variants(subject, child, variants)
            or _by_address(subject, child, variants)
        )


def _on_many_calls(subject: Subject, child: Child) -> list[Finding]:
    jobs = [(subject.call, subject.base.results)]
    ends = child.ask(subject.patience, replay.repeat, jobs, _REPEATS, 0.05)
    if isinstance(ends, Death):
        return _judge(subject, Outcome(death=ends, faults=child.faults()), "after many calls")
    return _judge(subject, ends[0][1], f"on call {ends[0][0] + 2}") if ends else []


def _after_variants(subject: Subject, variants: list[Variant]) -> list[Finding]:
    for variant in variants:
        # What a call leaves behind counts even if it returned an error.
        if variant.then and not variant.outcome.faults and not variant.outcome.simulated:
            when = f"after a call with {variant.change}"
            if findings := _judge(subject, variant.then, when):
                return findings
    return []


def _before_variants(subject: Subject, child: Child, variants: list[Variant]) -> list[Finding]:
    for variant in (each for each in variants if each.outcome.clean):
        after = child.run_each(subject.patience, [subject.call, variant.call])[-1]
        if any(fault.retired for fault in after.faults):
            return memory.from_faults(variant.call, after)
        if not after.returned:
            break
        if difference := subject.mismatch(after.results, variant.outcome.results, variant.call):
            seen = (
                f"A call with {variant.change} gives another result when it is not the first "
                f"call: {difference}."
            )
            return [subject.call.site.finding("hidden-state", seen)]
    return []


def _by_address(subject: Subject, child: Child, variants: list[Variant]) -> list[Finding]:
    call = subject.call
    for variant in with_other_data(subject, variants)[:2]:
        outcome = child.observe(subject.patience, replay.run_in_same_buffers, call, variant.call)
        difference = outcome.returned and subject.mismatch(outcome.results, variant.outcome.results)
        if difference:
            seen = (
                "The handler remembers a buffer by its address. When new values arrive at the "
                f"addresses of the last call, {difference}."
            )
            return [call.site.finding("stale-pointer", seen)]
    return []
