"""Results that depend on earlier calls, or on anything else but the operands and attributes."""

from ferrule._check import memory, replay
from ferrule._check.calls import Call, Outcome
from ferrule._check.children import DiedError
from ferrule._check.replay import Setup
from ferrule._check.report import Finding
from ferrule._check.subject import Subject
from ferrule._check.variants import Variant, with_other_data

_REPEATS = 300


def hidden_state(call: Call, seen: str) -> Finding:
    return call.site.finding(
        "hidden-state",
        seen,
        "XLA takes the call for a pure function of its operands and attributes, and merges, "
        "reorders, repeats and drops it accordingly.",
        "reset static data in each call, key a cache by all that it depends on, or pass the state "
        "in and out as arrays. If the state is the point, pass has_side_effect=True.",
    )


def _judge(subject: Subject, outcome: Outcome, when: str) -> list[Finding]:
    """Compares a later run of the recorded call with its first."""
    call = subject.call
    if findings := memory.from_faults(call, outcome, f" {when}"):
        return findings
    if outcome.death:
        # The machine may just be busy, since later calls are given little time.
        stuck = outcome.death.cause == "crash" or outcome.death.text.startswith("never")
        return [memory.from_death(call, outcome.death, f" {when}")] if stuck else []
    difference = subject.mismatch(outcome.results, subject.base.results)
    if outcome.error is not None:
        difference = f"the call fails with {outcome.error!r}"
    if difference is None:
        return []
    return [hidden_state(call, f"The same operands give another result {when}: {difference}.")]


def find_dependence(subject: Subject, variants: list[Variant], *, quiet: bool) -> list[Finding]:
    """`quiet` says that the handler does no I/O, and so may be called hundreds of times."""
    call = subject.call
    findings = _judge(subject, subject.trial(), "in another process")
    findings = findings or _judge(subject, subject.sequence([call, call])[-1], "on the second call")
    if not findings and quiet:
        findings = _on_many_calls(subject)
    findings = findings or _among_variants(subject, variants) or _by_address(subject, variants)
    dirty = "when malloc returns memory that is not zeroed"
    return findings or _judge(subject, subject.trial(setup=Setup(dirty_heap=True)), dirty)


def _on_many_calls(subject: Subject) -> list[Finding]:
    jobs = [(subject.call, subject.base.results)]
    with subject.child() as child:
        try:
            ends = child.ask(subject.patience, replay.repeat, jobs, _REPEATS, 0.05)
        except DiedError as error:
            outcome = Outcome(death=error.death, faults=child.faults())
            return _judge(subject, outcome, "after many calls")
    return _judge(subject, ends[0][1], f"on call {ends[0][0]}") if ends else []


def _among_variants(subject: Subject, variants: list[Variant]) -> list[Finding]:
    call = subject.call
    usable = [each for each in variants if each.outcome.clean]
    outcomes = subject.sequence([one for each in usable for one in (call, each.call)])
    for variant, after in zip(usable, outcomes[1::2], strict=False):
        if any(fault.retired for fault in after.faults):
            return memory.from_faults(variant.call, after)
        expected = variant.outcome.results
        if after.returned and (
            difference := subject.mismatch(after.results, expected, variant.call)
        ):
            seen = (
                f"A call with {variant.change} gives another result when it is not the first "
                f"call: {difference}."
            )
            return [hidden_state(call, seen)]
    # What a call leaves behind counts even if it returned an error.
    for variant in variants:
        if variant.outcome.death is None and not variant.outcome.faults:
            *before, last = subject.sequence([variant.call, call])
            when = f"after a call with {variant.change}"
            if before and (findings := _judge(subject, last, when)):
                return findings
    return []


def _by_address(subject: Subject, variants: list[Variant]) -> list[Finding]:
    call = subject.call
    for variant in with_other_data(subject, variants)[:2]:
        outcome = subject.experiment(replay.run_in_same_buffers, call, variant.call)
        if outcome.returned and (
            difference := subject.mismatch(outcome.results, variant.outcome.results)
        ):
            finding = call.site.finding(
                "stale-pointer",
                "The handler remembers a buffer by its address. When new values arrive at the "
                f"addresses of the last call, {difference}.",
                "XLA reuses buffers, so the same address does not mean the same data.",
                "do not keep pointers between calls. Key a cache by the values themselves.",
            )
            return [finding]
    return []
