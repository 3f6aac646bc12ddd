"""Examines one recorded call. Causes are sought before their consequences, and the first wins."""

from collections.abc import Iterator
from dataclasses import replace

from ferrule import _probe
from ferrule._check import batching, garbage, history, memory, own_ops, races, replay
from ferrule._check.calls import Call, Outcome
from ferrule._check.report import Finding, Unchecked
from ferrule._check.subject import Subject
from ferrule._simulator.observing import UNCHECKED

Verdict = list[Finding | Unchecked]


def examine(subject: Subject, live: Outcome, earlier: list[Call] | None) -> Verdict:
    """`live` is what the call did in the program, after the `earlier` calls, if all are known."""
    call = subject.call
    if lacks := [call.site.unchecked(str(o)) for o in live.simulated if o.kind == UNCHECKED]:
        # What follows a kernel that could not run means nothing.
        return [*memory.from_faults(call, live), *lacks]
    if live.death and live.death.cause != "crash":
        return _failure(call, live)  # A hang is not waited for twice.
    subject = _with_prelude(subject, live, earlier)
    copy = _as_new(subject)
    # A copy that gives the same result stands for the original, and has no past.
    if copy and subject.base.clean and copy.base.clean and _agrees(copy, subject.base):
        subject, copy = copy, None
    for each in filter(None, (copy, subject)):
        if findings := memory.find_late_accesses(each) or memory.find_kept_pointers(each):
            return [*findings]
    if not subject.base.returned and live.returned:
        reason = "It works only in the state that the program had given it."
        return [*memory.from_faults(call, live)] or [call.site.unchecked(reason)]
    strays = memory.find_stray_accesses(subject) or memory.from_faults(call, live)
    if strays or not live.returned:
        if any(finding.kind == "input-modified" for finding in strays) and subject.base.returned:
            return [*strays, *garbage.find_garbage(subject)]
        return [*(batching.blame_vmap(subject) or strays)] or _explain_failure(subject, live)
    if findings := garbage.find_harmful_alias(subject) or garbage.find_garbage(subject):
        return [*(batching.blame_vmap(subject) or findings)]
    if not call.site.pure:
        # An effect may give another result each time, and then there is nothing to compare.
        first, last = subject.base, subject.sequence([call, call])[-1]
        steady = last.returned and not subject.mismatch(last.results, first.results)
        return [*batching.find_mismatch(subject)] if steady else []
    if call.site.origin == "jaxlib":
        # What can go wrong with JAX's own handlers is how they are called, which is now covered.
        return []
    found = next(_examine_pure(subject, copy, live if earlier is not None else subject.base), None)
    return [found] if found else []


def _agrees(subject: Subject, live: Outcome) -> bool:
    return subject.base.returned and not subject.mismatch(subject.base.results, live.results)


def _with_prelude(subject: Subject, live: Outcome, earlier: list[Call] | None) -> Subject:
    """Adds the earlier calls, if this one relies on what they set up."""
    if not earlier or not live.returned or _agrees(subject, live):
        return subject
    if effects := tuple(call for call in earlier if not call.site.pure):
        subject = replace(subject, prelude=effects)
    return subject if subject.base.returned else replace(subject, prelude=tuple(earlier))


def _as_new(subject: Subject) -> Subject | None:
    """The subject in a fresh copy of its library, if it works there."""
    handler = subject.call.site.handler
    if handler is None or handler.origin != "user" or handler.library in subject.lab.copied:
        return None
    copy = replace(subject, copied=frozenset([handler.library]))
    return copy if copy.base.returned else None


def _failure(call: Call, live: Outcome, when: str = "") -> Verdict:
    if live.error and live.error.startswith(_probe.ESCAPED):
        seen = f"The handler did not return{when}: {live.error}."
        return [*memory.from_faults(call, live)] or [call.site.finding("crash", seen)]
    if live.death is None:
        reason = f"On these arguments the handler returns an error: {live.error}"
        return [*own_ops.from_error(call.site, live.error or "")] or [call.site.unchecked(reason)]
    if live.death.cause == "unsupported":
        return [call.site.unchecked(f"It could not be run: {live.death.text}.")]
    return [*memory.from_faults(call, live)] or [memory.from_death(call, live.death, when)]


def _explain_failure(subject: Subject, live: Outcome) -> Verdict:
    call = subject.call
    if not subject.base.returned:
        return [*garbage.find_required_alias(subject)] or _failure(call, live)
    if live.death or not call.site.pure:
        return _failure(call, live, " after the program's earlier calls")
    seen = f"The call works alone, but after the earlier ones it fails with {live.error!r}."
    return [call.site.finding("hidden-state", seen)]


def _examine_pure(subject: Subject, copy: Subject | None, live: Outcome) -> Iterator[Finding]:
    """Only the first finding counts: each experiment takes it that the earlier ones had none."""
    call = subject.call
    with subject.child() as child:
        quiet = child.ask(2 * subject.patience, replay.does_io, call) is False
    # No data, however unfit, excuses a write to an operand.
    for variant in subject.variants:
        findings = memory.from_faults(variant.call, variant.outcome, f" given {variant.change}")
        yield from (finding for finding in findings if finding.kind == "input-modified")
    schedules = races.schedules(subject) if subject.base.threaded and quiet else []
    if races.order_is_free(subject, schedules):
        return
    # The first of these is its process's first call, so no earlier one is to blame.
    yield from races.find_race_within(subject, schedules[:1])
    if found := next(history.find_dependence(subject, quiet=quiet), None):
        # State gives the same wrong answer each time, and a race does not.
        repeats = 2 if found.kind == "hidden-state" and subject.base.threaded else 0
        again = (history.find_dependence(replace(subject), quiet=quiet) for _ in range(repeats))
        if any(next(findings, None) != found for findings in again):
            yield from races.find_race_within(subject, schedules)
            found = races.race_within(call, found.message.splitlines()[0])
        yield found
    if copy:
        yield from history.find_dependence(copy, quiet=quiet)
    yield from races.find_race_within(subject, schedules)
    if difference := subject.mismatch(live.results, subject.base.results):
        seen = f"After the program's earlier calls, {difference}, which is what it gets alone."
        yield call.site.finding("hidden-state", seen)
    yield from batching.find_mismatch(subject)
    # The simulator takes one call at a time.
    if quiet and call.site.origin != "simulator":
        yield from races.find_race_between(subject)
