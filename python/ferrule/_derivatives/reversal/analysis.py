"""What can be proved about steps. Each answer that is not sure is the one that costs only time."""

import itertools
from collections import defaultdict
from collections.abc import Iterable

from ferrule._derivatives.reversal.steps import (
    LINEAR,
    Array,
    Define,
    Element,
    For,
    Guard,
    If,
    Load,
    Step,
    Steps,
    Storage,
    Value,
    Variable,
    While,
    Write,
    blocks,
    declared,
    element_of,
    read,
    reads_of,
    storage_of,
    values_in,
    walk,
    written,
)
from ferrule._signature.model import Role


def accesses(steps: Iterable[Step], array: Array) -> list[Element]:
    return [e for step in walk(steps) if (e := element_of(step)) and e.array == array]


def varying(loop: For) -> set[Storage]:
    """What may differ between iterations, besides the counter."""
    return declared(loop.body) | written(loop.body)


def _iterations_are_apart(loop: For, array: Array) -> bool:
    """Whether no two iterations touch the same element."""
    changes = varying(loop)
    return any(
        len({part.text for part in axis}) == 1
        and axis[0].slope(loop.counter)
        and not axis[0].kinks
        and not axis[0].reads & changes
        for axis in zip(*(element.index for element in accesses(loop.body, array)), strict=True)
    )


def is_independent(loop: For) -> bool:
    """Whether no iteration sees what another wrote, so that they can be reversed in any order."""
    replaced = {storage_of(s) for s in walk(loop.body) if isinstance(s, Write) and not s.operator}
    shared = written(loop.body) & (replaced | read(loop.body))
    return all(isinstance(each, Array) and _iterations_are_apart(loop, each) for each in shared)


def is_written_once(steps: Steps, array: Array) -> bool:
    """Whether each element is assigned to at most once, and is never read."""
    touching = [(step, found) for step in steps if (found := accesses([step], array))]
    for (_, first), (_, second) in itertools.combinations(touching, 2):
        if not all(a.is_apart_from(b) for a in first for b in second):
            return False
    for step, _ in touching:
        match step:
            case If():
                once = is_written_once(step.yes, array) and is_written_once(step.no, array)
            case For():
                once = is_written_once(step.body, array) and _iterations_are_apart(step, array)
            case _:
                once = isinstance(step, Write) and not step.operator
        if not once:
            return False
    return True


def needs_old_values(array: Array, earlier: Steps, step: Step) -> bool:
    """Whether the reverse may read what `step` overwrites, if only `earlier` come before it."""
    is_read = any(array in read((each,)) for each in (*earlier, step))
    return is_read and (
        array.role is Role.INOUT or any(array in written((each,)) for each in earlier)
    )


def extreme_of(loop: For) -> tuple[Variable, Define] | None:
    """The variable and the step, if all that the loop does is `best = max(best, term)` or so."""
    match loop.body:
        case [
            *before,
            Define(larger=bool(), operands=[old, term]) as choice,
            Write(target=Variable() as best, operator="", value=new),
        ] if (old.text, new.text) == (best.name, choice.variable.name):
            unseen = best not in read(tuple(before)) | term.reads | declared(before)
            return (best, choice) if unseen and not written(tuple(before)) else None
    return None


def deciding(steps: Steps, tested: Iterable[Storage]) -> set[Storage]:
    """All that a test, an index or anything else with no derivative depends on.

    These must round as they do in the kernel, or the reverse might take another path.
    """
    pending, sources = list(tested), defaultdict[Storage, set[Storage]](set)
    for step in walk(steps):
        values = values_in(step)
        pending += reads_of(value for value in values if not value.source)
        match step:
            case Define():
                sources[step.variable] |= reads_of(values)
            case Load():
                sources[step.variable].add(step.element.array)
            case Write():
                sources[storage_of(step)] |= step.value.reads
    found = set[Storage]()
    while pending:
        found.add(each := pending.pop())
        pending += sources.pop(each, ())
    return found


def is_innermost(loop: For) -> bool:
    return not any(isinstance(step, For | While) for step in walk(loop.body))


def is_safe_anywhere(value: Value) -> bool:
    """Whether it can be worked out where the kernel would not have."""
    return not value.from_data and not set(value.text) & set("/%")


def liveness(steps: Steps, wanted: Iterable[Storage] = ()) -> tuple[list[bool], set[Storage]]:
    """Which of `steps` their reverse has to run, and whose values it needs."""
    needed, runs = set(wanted), list[bool]()
    for step in reversed(steps):
        guards = (bool(runs) or isinstance(step, Guard)) and any(
            isinstance(inner, Guard) for inner in walk([step])
        )
        sets = {step.variable} if isinstance(step, Define | Load) else written((step,))
        runs.append(guards or bool(sets & needed))
        needed |= (read((step,)) if runs[-1] else set()) | _needed_by_reverse(step)
    return runs[::-1], needed


def _needed_by_reverse(step: Step) -> set[Storage]:
    match step:
        case Define() if step.formula in LINEAR or not step.variable.active:
            return set()
        case Load() | Write():
            element = element_of(step)
            return set(element.reads) if element else set()
        case If() | For() if isinstance(step, If) or is_independent(step):
            inside = (liveness(block)[1] for block in blocks(step))
            return set(reads_of(values_in(step))).union(*inside) - declared([step])
    return read((step,))
