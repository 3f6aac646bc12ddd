"""Turns a loop over invocations and the loops of each inside out, so that invocations vectorise.

A variable that lives from one inner loop to the next becomes an array with a lane for each.
"""

import itertools
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace

from ferrule._derivatives.reversal import analysis, integers
from ferrule._derivatives.reversal.steps import (
    Allocate,
    Array,
    Define,
    Element,
    For,
    Load,
    Step,
    Steps,
    Storage,
    Value,
    Variable,
    While,
    Write,
    declared,
    element_of,
    read,
    reads_of,
    storage_of,
    value_of,
    walk,
    written,
)
from ferrule._signature.model import Role

_SHORT = 64


def _is_uniform(row: For, step: Step) -> bool:
    """Whether it is a loop that runs alike for all invocations."""
    own = declared(row.body) - {inner.counter for inner in _loops(row.body)} | {row.counter}
    return isinstance(step, For) and not reads_of([step.begin, step.end]) & own


def _loops(steps: Steps) -> Iterator[For]:
    return (step for step in walk(steps) if isinstance(step, For))


def is_worthwhile(row: For) -> bool:
    """Whether its arrays lie along the row, and the inner loops would vectorise badly."""
    if any(isinstance(step, Allocate) for step in walk(row.body)):
        return False
    gains = False
    for loop in _loops(tuple(step for step in row.body if _is_uniform(row, step))):
        elements = [element for step in walk(loop.body) if (element := element_of(step))]
        if any(row.counter in reads_of(element.index[:-1]) for element in elements):
            return False
        gains |= (
            not (analysis.is_independent(loop) or analysis.extreme_of(loop))
            or (loop.count or _SHORT + 1) <= _SHORT
            or any({row.counter, loop.counter} <= element.reads for element in elements)
        )
    return gains


def inside_out(row: For, first: Value, deciding: Collection[Storage]) -> tuple[Steps, list[Array]]:
    """The steps for a piece of the row that starts at `first`, and the arrays that they need."""
    lanes: dict[Variable, Array] = {}
    column = integers.counting(row.counter, False)
    lane = replace(column, text=f"({column.text} - {first.text})")

    def spread(steps: Steps) -> Steps:
        groups = itertools.groupby(steps, lambda step: _is_uniform(row, step))
        parts = [(uniform, tuple(group)) for uniform, group in groups]
        for position, (_, part) in enumerate(parts):
            later = tuple(step for _, rest in parts[position + 1 :] for step in rest)
            for each in declared(part) & (read(later) | written(later)):
                assert isinstance(each, Variable)
                lanes[each] = Array(f"{each.name}s", Role.SCRATCH, (None,), each.active, each.type)
        result: list[Step] = []
        for uniform, part in parts:
            if uniform:
                result += [replace(s, body=spread(s.body)) for s in part if isinstance(s, For)]
            else:
                body = _with_lanes(
                    part, lanes, lambda each: Element(lanes[each], (lane,)), deciding
                )
                result.append(replace(row, body=body))
        return tuple(result)

    return spread(row.body), sorted(lanes.values(), key=lambda array: array.name)


def _adds_once(steps: Steps, total: Variable) -> bool:
    """If not, a subtotal would change the order of the additions."""
    writes = [step for step in walk(steps) if isinstance(step, Write) and step.target == total]
    loops = tuple(step for step in walk(steps) if isinstance(step, For | While))
    return len(writes) == 1 and total not in written(loops)


def _with_lanes(
    steps: Steps,
    lanes: dict[Variable, Array],
    element: Callable[[Variable], Element],
    deciding: Collection[Storage],
) -> Steps:
    own, seen, changed = declared(steps), read(steps), written(steps)
    replaced: set[Storage] = {
        storage_of(s) for s in walk(steps) if isinstance(s, Write) and not s.operator
    }
    before: list[Step] = []
    after: list[Step] = []
    for each in sorted(lanes, key=lambda each: each.name):
        only_grows = (
            each.active
            and each in changed - seen - replaced
            and (each not in deciding or _adds_once(steps, each))
        )
        if only_grows:
            before.append(Define(each, "{0}", (integers.number(0),)))
        elif each in seen | changed:
            before.append(Load(each, element(each)))
        if each in own | changed:
            after.append(Write(element(each), "+" * only_grows, value_of(each)))
    return (*before, *steps, *after)
