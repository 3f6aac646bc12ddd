"""Faults in the use of memory: writes to operands, accesses out of bounds, kept pointers."""

from dataclasses import replace
from pathlib import Path

from ferrule import _probe
from ferrule._check import replay
from ferrule._check.calls import Call, Death, Fault, Outcome
from ferrule._check.report import Finding
from ferrule._check.subject import Subject
from ferrule._simulator.observing import UNCHECKED

_LATE_ATTEMPTS = 2


def _in_blas(fault: Fault) -> bool:
    """BLAS kernels read a little past their arrays, and LAPACK borrows a diagonal and restores it.

    Their callers can do nothing about either.
    """
    name = Path(_probe.library_at(fault.code)[0]).name.lower()
    return any(word in name for word in ("blas", "lapack", "mkl", "blis"))


def from_faults(call: Call, outcome: Outcome, when: str = "") -> list[Finding]:
    """What the guards or the simulator saw. `when` ends the first clause of a message."""
    if outcome.simulated:
        return _from_simulator(call, outcome)
    faults = outcome.faults
    if stale := [fault for fault in faults if fault.retired]:
        return [_stale_pointer(call, stale[0])]
    faults = tuple(fault for fault in faults if fault.label != _probe.ATTRIBUTE_LABEL)
    strays = [fault for fault in faults if fault.outside and (fault.write or not _in_blas(fault))]
    findings = [_out_of_bounds(call, fault, when) for fault in strays[:1]]
    for fault in faults:
        restored = outcome.death is None and fault.label not in outcome.changed
        if fault.write and not fault.outside and not (restored and _in_blas(fault)):
            findings.append(_input_modified(call, fault, restored, when))
    return findings


def _from_simulator(call: Call, outcome: Outcome) -> list[Finding]:
    """One finding for each kind, which lists the first few places where it was seen."""
    seen: dict[str, dict[str | None, str]] = {}
    for each in (each for each in outcome.simulated if each.kind != UNCHECKED):
        text = _named(str(each), "operand", each.operand, call.site.operand_names)
        text = _named(text, "result", each.result, call.site.result_names)
        seen.setdefault(each.kind, {}).setdefault(each.location, text)
    return [call.site.finding(kind, " ".join([*at.values()][:4])) for kind, at in seen.items()]


def _named(text: str, role: str, index: int | None, names: tuple[str, ...]) -> str:
    if index is None or index >= len(names):
        return text
    return text.replace(f"{role} {index}", f"{role} {index}, {names[index]},", 1)


def _out_of_bounds(call: Call, fault: Fault, when: str) -> Finding:
    buffer = call.buffer(fault.label)
    position, count = (size // buffer.dtype.itemsize for size in (fault.offset, buffer.size))
    side = "before the start" if position < 0 else "past the end"
    access = f"{'wrote' if fault.write else 'read'} {side} of {call.describe(fault.label)}{when}"
    seen = f"The handler {access}: at flat index {position}, of {count} elements."
    return call.site.finding("out-of-bounds", seen)


def _input_modified(call: Call, fault: Fault, restored: bool, when: str) -> Finding:
    element = call.element(fault.label, fault.offset // call.buffer(fault.label).dtype.itemsize)
    seen = f"The handler wrote to {call.describe(fault.label)}{when}, first to {element}."
    if restored:
        seen += " The values are as before when it returns, but other threads may read meanwhile."
    return call.site.finding("input-modified", seen)


def _stale_pointer(call: Call, fault: Fault) -> Finding:
    if fault.label == _probe.ATTRIBUTE_LABEL:
        what = "an attribute or a shape that an earlier call was given"
    else:
        role = f"operand {fault.label}" if fault.label >= 0 else f"result {~fault.label}"
        what = f"the buffer that was {role} of an earlier call"
    seen = f"The handler {'wrote to' if fault.write else 'read'} {what}."
    return call.site.finding("stale-pointer", seen)


def from_death(call: Call, death: Death, when: str = "") -> Finding:
    if death.cause == "hang":
        return call.site.finding(
            "crash",
            f"The handler hangs{when}: it {death.text}.",
            "look for a loop that does not end, a lock that is held or a future that is never "
            "set. If the handler is only slow, pass a larger timeout= to ferrule.check.",
        )
    return call.site.finding("crash", f"The handler crashed{when}: it {death.text}.")


def find_stray_accesses(subject: Subject) -> list[Finding]:
    """Runs the call with a guard against each end of its buffers in turn."""
    call, base = subject.call, subject.base
    findings = from_faults(call, base)
    if base.death and base.death.cause == "hang":
        return findings
    if call.site.origin == "simulator":
        # A stream or a pointer that the handler keeps shows in its second call.
        seen = (each for one in subject.sequence([call, call]) for each in one.simulated)
        return from_faults(call, replace(base, simulated=tuple(seen)))
    # XLA aligns its buffers and these are not aligned, so a crash or an error here proves nothing.
    flush = subject.trial(flush_end=True)
    findings += from_faults(call, flush)
    if findings or flush.clean or not base.returned:
        return findings
    other = subject.trial(slack=0x7F)
    difference = other.returned and subject.mismatch(other.results, base.results)
    if not difference or subject.mismatch(subject.trial().results, base.results):
        return []
    change = f"With other bytes after the ends of the buffers, {difference}."
    return [call.site.finding("out-of-bounds", change)]


def find_late_accesses(subject: Subject) -> list[Finding]:
    """Looks for threads that use the buffers after the handler has returned."""
    call, base = subject.call, subject.base
    late = [fault for fault in base.faults if fault.retired]
    # Only after earlier calls can the buffer be one of theirs.
    if not base.threaded or call.site.origin == "jaxlib" or (late and subject.prelude):
        return []
    # On a busy machine, a thread may get its turn before the buffers are freed.
    for _ in range(_LATE_ATTEMPTS):
        if late:
            break
        with subject.child() as child:
            freed = child.observe(subject.patience, replay.run_and_free, call)
        late = [fault for fault in freed.faults if fault.retired]
    if not late:
        return []
    access = f"{'write' if late[0].write else 'read'} {call.describe(late[0].label)}"
    seen = f"The handler returned while one of its threads or tasks had yet to {access}."
    fix = "wait for every task before returning, or return an ffi::Future that the last one sets."
    return [call.site.finding("data-race", seen, fix)]


def find_kept_pointers(subject: Subject) -> list[Finding]:
    """Repeats the call at new addresses, with the old ones made inaccessible."""
    call = subject.call
    if call.site.origin in ("simulator", "jaxlib"):
        return []
    for outcome in subject.sequence([call, call, replace(call, recompiled=True)]):
        if stale := tuple(fault for fault in outcome.faults if fault.retired):
            return from_faults(call, replace(outcome, faults=stale))
    return []
