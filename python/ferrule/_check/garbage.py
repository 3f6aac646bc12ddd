"""Results that depend on what their buffers held before the call, or on which buffers are one."""

from dataclasses import replace

import numpy as np

from ferrule._check.calls import Call, Outcome, Values
from ferrule._check.report import Finding
from ferrule._check.subject import Subject
from ferrule._check.values import POISONS, poison


def _trials_on_garbage(subject: Subject, call: Call) -> dict[int, Outcome]:
    return {pattern: subject.trial(call, fill=pattern) for pattern in POISONS}


def unwritten(index: int, outcomes: dict[int, Outcome]) -> Values:
    """The elements of a result of which some part kept each pattern that it started with."""
    kept = []
    for pattern, outcome in outcomes.items():
        result = outcome.results[index]
        parts = 2 if result.dtype.kind == "c" else 1
        bits = f"u{result.dtype.itemsize // parts}"
        start = poison(result.dtype, pattern).reshape(1).view(bits)
        kept.append(result.values.view(bits).reshape(-1, parts) == start)
    return np.asarray(np.all(kept, axis=0).any(axis=1))


def _varying(subject: Subject, index: int, outcomes: dict[int, Outcome]) -> Values:
    first, *others = (outcome.results[index] for outcome in outcomes.values())
    return np.asarray(np.any([subject.differing(other, first) for other in others], axis=0))


def find_garbage(subject: Subject) -> list[Finding]:
    call = subject.call
    aliased = {result for _, result in call.aliases}
    fresh = [j for j, result in enumerate(call.results) if j not in aliased and result.size]
    if not fresh or _is_indifferent(subject):
        return []
    outcomes = {0: subject.base, **_trials_on_garbage(subject, call)}
    if failed := [pattern for pattern, outcome in outcomes.items() if not outcome.returned]:
        return _fails_on_garbage(subject, fresh, failed[0])
    everything = range(len(call.results))
    masks = [_varying(subject, index, outcomes) for index in everything]
    blanks = [unwritten(j, outcomes) & (j in fresh) for j in everything]
    reads = [mask & ~blank for mask, blank in zip(masks, blanks, strict=True)]
    if any(read.any() for read in reads):
        # Randomness and races also make results vary, but they do so with the same garbage too.
        for pattern, outcome in outcomes.items():
            again = subject.trial(fill=pattern)
            if not again.returned or subject.mismatch(again.results, outcome.results):
                reads = [np.zeros_like(read) for read in reads]
                break
    findings = []
    for index, blank, read in zip(everything, blanks, reads, strict=True):
        was_read = read.any() and subject.matters(index, read)
        if was_read or (blank.any() and subject.matters(index, blank)):
            findings.append(
                _assumed_alias(subject, index, blank)
                or (_read(subject, index, read) if was_read else _unwritten(call, index, blank))
            )
    return findings


def _is_indifferent(subject: Subject) -> bool:
    """Clears most handlers in one child. Any that has state needs a child for each pattern."""
    outcomes = subject.sequence(replace(subject.call, fill=pattern) for pattern in POISONS)
    return all(each.returned and each.results == subject.base.results for each in outcomes)


def _fails_on_garbage(subject: Subject, fresh: list[int], pattern: int) -> list[Finding]:
    again = subject.trial(fill=pattern)
    if again.returned or not subject.trial().returned:
        return []
    call = subject.call
    failure = again.death.text if again.death else f"returned the error {again.error!r}"
    which = " or ".join(call.describe(~index) for index in fresh)
    seen = f"The handler works if {which} starts as zeros. With other contents it {failure}."
    return [call.site.finding("output-read", seen)]


def _unwritten(call: Call, index: int, mask: Values) -> Finding:
    first = call.element(~index, int(np.argmax(mask)))
    seen = (
        f"The handler left {np.count_nonzero(mask)} of the {mask.size} elements of "
        f"{call.describe(~index)} unwritten, starting with {first}."
    )
    if mask.all():
        seen = f"The handler left every element of {call.describe(~index)} unwritten."
    if call.results[index].dtype.kind == "c":
        seen += " An element counts as unwritten if its real or its imaginary part is."
    return call.site.finding("output-unwritten", seen)


def _read(subject: Subject, index: int, mask: Values) -> Finding:
    call = subject.call
    first = call.element(~index, int(np.argmax(mask)))
    count = np.count_nonzero(mask)
    extent = "" if mask.all() else f": {count} of {mask.size} elements, starting with {first}"
    source = "that buffer" if len(call.results) == 1 else "the result buffers"
    seen = f"The handler makes {call.describe(~index)} depend on what {source} held before the call"
    first_read = "".join(f" {hint}" for hint in subject.base.hints[:1])
    return call.site.finding("output-read", f"{seen}{extent}.{first_read}")


def _candidates_for_alias(call: Call, index: int) -> list[int]:
    taken = {operand for operand, _ in call.aliases}
    like = (i for i, operand in enumerate(call.operands) if operand.blank == call.results[index])
    return [i for i in like if i not in taken]


def _undeclared_alias(call: Call, operand: int, result: int, seen: str) -> Finding:
    return call.site.finding(
        "alias-assumed",
        f"The handler treats {call.describe(operand)} and {call.describe(~result)} as one buffer, "
        f"but the call does not alias them: {seen}.",
        f"pass input_output_aliases={{{operand}: {result}}}, or copy the operand to the result "
        "first and work there.",
    )


def _assumed_alias(subject: Subject, index: int, blank: Values) -> Finding | None:
    """Explains garbage in a result by an operand that was meant to be the same buffer."""
    call = subject.call
    candidates = _candidates_for_alias(call, index)
    if not candidates or any(result == index for _, result in call.aliases):
        return None
    for operand in candidates:
        if operand in subject.base.changed and blank.all():
            seen = "it updates the operand and never writes the result"
        elif not blank.all() and _is_ignored(subject, operand):
            seen = "it updates the result and ignores the operand"
        else:
            continue
        if subject.trial(aliases=(*call.aliases, (operand, index))).returned:
            return _undeclared_alias(call, operand, index, seen)
    return None


def _is_ignored(subject: Subject, operand: int) -> bool:
    operands = list(subject.call.operands)
    values = operands[operand].values
    # Garbage alone could leave a result as it is, as a huge value does a minimum.
    for other in (*(np.full_like(values, poison(values.dtype, p)) for p in POISONS), values[::-1]):
        operands[operand] = operands[operand].holding(other)
        if subject.trial(operands=tuple(operands)).results != subject.base.results:
            return False
    return True


def find_harmful_alias(subject: Subject) -> list[Finding]:
    """Compares the call with one whose operand and result are apart.

    A handler that is written to work in place differs too, but it shows that it needs the alias:
    it writes through the operand, or its result depends on what the result's buffer held.
    """
    call = subject.call
    for operand, index in call.aliases:
        apart = replace(call, aliases=tuple(pair for pair in call.aliases if pair[1] != index))
        plain = subject.trial(apart)
        if not plain.clean or not subject.mismatch(subject.base.results, plain.results):
            continue
        outcomes = {0: plain, **_trials_on_garbage(subject, apart)}
        again = subject.trial()
        if not all(outcome.clean for outcome in (again, *outcomes.values())):
            continue
        expected = []
        for j, (aliased, alone) in enumerate(zip(subject.base.results, plain.results, strict=True)):
            unsettled = _varying(subject, j, outcomes)
            if (unsettled & ~unwritten(j, outcomes)).any():
                break
            unsettled |= subject.differing(again.results[j], aliased)
            expected.append(alone.holding(np.where(unsettled, aliased.values, alone.values)))
        else:
            if difference := subject.mismatch(subject.base.results, expected):
                seen = (
                    f"The call aliases {call.describe(operand)} to {call.describe(~index)}, but "
                    f"the handler needs them apart. With one buffer, {difference}."
                )
                return [call.site.finding("alias-assumed", seen)]
    return []


def find_required_alias(subject: Subject) -> list[Finding]:
    """For a call that fails: whether it works once an operand and a result are one buffer."""
    call = subject.call
    free = set(range(len(call.results))) - {result for _, result in call.aliases}
    pairs = [(i, j) for j in sorted(free) for i in _candidates_for_alias(call, j)]
    for pair in pairs[:8]:
        if subject.trial(aliases=(*call.aliases, pair)).clean:
            return [_undeclared_alias(call, *pair, "it fails unless they are")]
    return []
