"""Whether a handler does what its call's `vmap_method` promises."""

from collections.abc import Sequence
from dataclasses import replace

from ferrule._check import memory
from ferrule._check.calls import Buffer, Call, Outcome
from ferrule._check.report import Finding
from ferrule._check.subject import Subject

_BATCHED_METHODS = ("broadcast_all", "expand_dims", "legacy_vectorized")
_MEMBERS = 3
_MOST_SPLIT = 1024


def _stack(members: Sequence[Buffer]) -> Buffer:
    """The batch axis is the most major one in every layout, so the bytes just follow each other."""
    first = members[0]
    return Buffer(first.code, (len(members), *first.shape), b"".join(m.data for m in members))


def _applies(call: Call) -> bool:
    buffers = call.operands + call.results
    whole = all(_stack([each] * 8).size == 8 * each.size > 0 for each in buffers)
    return call.site.vmap_method in _BATCHED_METHODS and bool(call.operands) and whole


def _finding(call: Call, seen: str) -> Finding:
    method = call.site.vmap_method
    duty = "loop over all leading axes"
    if method != "broadcast_all":
        duty += ", broadcasting the operands that are not mapped"
    seen = f"The call has vmap_method={method!r}, but {seen}."
    fix = f"make the handler {duty}, or use vmap_method='sequential'."
    return call.site.finding("batch-mismatch", seen, fix)


def _complaint(
    subject: Subject, batch: Call, outcome: Outcome, singles: list[Outcome]
) -> str | None:
    strays = [f for f in memory.from_faults(batch, outcome) if f.kind == "out-of-bounds"]
    if strays:
        return f"the{strays[0].message.splitlines()[0].removeprefix('The').rstrip('.')}"
    if outcome.death:
        return f"the handler {outcome.death.text}" if outcome.death.cause == "crash" else None
    if outcome.error is not None:
        return None
    expected = [_stack(each) for each in zip(*(one.results for one in singles), strict=True)]
    difference = subject.mismatch(outcome.results, expected, batch)
    return difference and f"{difference}, which is what that member gets alone"


def _split(subject: Subject) -> list[Outcome] | None:
    """The members of a call that `vmap` has already batched, run one by one."""
    call = subject.call
    sizes = {result.shape[:1] for result in call.results}
    if len(sizes) != 1 or not (leading := sizes.pop()) or not call.site.row_major:
        return None
    if leading[0] > _MOST_SPLIT or any(o.shape[:1] not in (leading, (1,)) for o in call.operands):
        return None

    def member(buffer: Buffer, index: int) -> Buffer:
        size = buffer.size // buffer.shape[0]
        start = index % buffer.shape[0] * size
        return Buffer(buffer.code, buffer.shape[1:], buffer.data[start : start + size])

    results = tuple(member(result, 0) for result in call.results)
    members = [
        replace(call, operands=tuple(member(o, i) for o in call.operands), results=results)
        for i in range(leading[0])
    ]
    outcomes = subject.sequence(members)
    if not all(outcome.clean for outcome in outcomes):
        return None
    # A fault that a member has by itself is not the batch's.
    harsh = subject.trial(members[-1], fill=1, flush_end=True)
    spoiled = harsh.returned and subject.mismatch(harsh.results, outcomes[-1].results, members[-1])
    return None if harsh.faults or spoiled else outcomes


def blame_vmap(subject: Subject) -> list[Finding]:
    """For a faulty call under `vmap`: whether its members are sound, and only the batch is not."""
    call = subject.call
    if not _applies(call) or not call.site.under_vmap or not (singles := _split(subject)):
        return []
    seen = _complaint(subject, call, subject.base, singles)
    return [_finding(call, f"on this batch {seen}")] if seen else []


def find_mismatch(subject: Subject) -> list[Finding]:
    call = subject.call
    if not _applies(call):
        return []
    others = [each.call for each in subject.others] if call.site.pure else []
    members = [call, *others, call, call][:_MEMBERS]
    everything = set(range(len(call.operands)))
    patterns = [everything]
    if call.site.vmap_method != "broadcast_all" and len(everything) > 1:
        # An aliased operand must have its result's shape, so it is always mapped.
        patterns += [{i} | dict(call.aliases).keys() for i in sorted(everything)[:6]]
    errors = []
    for mapped in patterns:
        seen, error = _try_batch(subject, members, mapped)
        errors.append(error)
        if seen:
            break
    if call.site.under_vmap:
        # The call has its batch axis already, and a second one is more than the function asks.
        if not (seen or all(errors)):
            return []
        if _split(subject):
            return blame_vmap(subject)
    elif not seen and all(errors):
        seen = f"on a batch the handler fails with {errors[0]!r}"
    return [_finding(call, seen)] if seen else []


def _try_batch(
    subject: Subject, members: list[Call], mapped: set[int]
) -> tuple[str | None, str | None]:
    """What is silently wrong with a batch in which these operands vary, and any error."""
    call = subject.call
    columns = [
        [(member if i in mapped else call).operands[i] for member in members]
        for i in range(len(call.operands))
    ]
    singles = subject.sequence([replace(call, operands=row) for row in zip(*columns, strict=True)])
    if not all(single.clean for single in singles):
        return None, None
    keeps_axis = call.site.vmap_method == "expand_dims"
    operands = (
        _stack(column) if i in mapped else _stack(column[:1]) if keeps_axis else column[0]
        for i, column in enumerate(columns)
    )
    results = (_stack([result] * _MEMBERS) for result in call.results)
    batch = replace(call, operands=tuple(operands), results=tuple(results))
    outcome = subject.trial(batch)
    seen = _complaint(subject, batch, outcome, singles)
    shapes = ", ".join(map(str, batch.operands))
    return seen and f"on a batch of {_MEMBERS} ({shapes}) {seen}", outcome.error
