"""Handlers that disagree with their call about which buffers are one."""

from dataclasses import replace

import numpy as np

from ferrule._check import garbage
from ferrule._check.report import Finding
from ferrule._check.subject import Subject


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
        outcomes = {0: plain, **garbage.trials_on_garbage(subject, apart)}
        again = subject.trial()
        if not all(outcome.clean for outcome in (again, *outcomes.values())):
            continue
        expected = []
        for j, (aliased, alone) in enumerate(zip(subject.base.results, plain.results, strict=True)):
            unsettled = garbage.varying(subject, j, outcomes)
            if (unsettled & ~garbage.unwritten(j, outcomes)).any():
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
    pairs = [(i, j) for j in sorted(free) for i in garbage.candidates_for_alias(call, j)]
    for pair in pairs[:8]:
        if subject.trial(aliases=(*call.aliases, pair)).clean:
            return [garbage.undeclared_alias(call, *pair, "it fails unless they are")]
    return []
