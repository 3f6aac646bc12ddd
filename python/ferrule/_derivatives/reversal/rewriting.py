"""Changes to steps that keep their meaning, and make their reverse faster."""

from collections.abc import Callable
from dataclasses import replace

from ferrule._derivatives.reversal import analysis
from ferrule._derivatives.reversal.steps import (
    Array,
    Define,
    Element,
    For,
    If,
    Load,
    Step,
    Steps,
    Variable,
    While,
    Write,
    blocks,
    element_of,
    value_of,
    written,
)


def _inside(step: Step, change: Callable[[Steps], Steps]) -> Step:
    if isinstance(step, If):
        return replace(step, yes=change(step.yes), no=change(step.no))
    return replace(step, body=change(step.body)) if isinstance(step, For | While) else step


def keep_in_variable(steps: Steps, array: Array, variable: Variable) -> Steps:
    """Where one block sets an element and then updates it, `variable` holds it until the end."""
    touching = [n for n, step in enumerate(steps) if analysis.accesses([step], array)]
    if not touching:
        return steps
    start, first = touching[0], steps[touching[0]]
    if len(touching) == 1:
        if sum(bool(analysis.accesses(block, array)) for block in blocks(first)) != 1:
            return steps
        inner = _inside(first, lambda block: keep_in_variable(block, array, variable))
        return (*steps[:start], inner, *steps[start + 1 :])
    rest = steps[start + 1 :]
    if not (isinstance(first, Write) and isinstance(first.target, Element)) or first.operator:
        return steps
    if set(analysis.accesses(rest, array)) != {first.target} or first.target.reads & written(rest):
        return steps

    def redirect(block: Steps) -> Steps:
        return tuple(map(redirect_step, block))

    def redirect_step(step: Step) -> Step:
        if element_of(step) != first.target:
            return _inside(step, redirect)
        if isinstance(step, Load):
            return Define(step.variable, "{0}", (value_of(variable),))
        assert isinstance(step, Write)
        return replace(step, target=variable)

    last = replace(first, value=value_of(variable))
    return (*steps[:start], Define(variable, "{0}", (first.value,)), *redirect(rest), last)


def hoist_loads(steps: Steps) -> Steps:
    """Moves a load that is the same in every iteration out of its loop.

    Its adjoint is then summed in a register, where adding to memory would keep the loop scalar.
    """
    result: list[Step] = []
    for step in steps:
        step = _inside(step, hoist_loads)
        result += _hoist_from(step) if isinstance(step, For) else [step]
    return tuple(result)


def _hoist_from(loop: For) -> list[Step]:
    changes = analysis.varying(loop) | {loop.counter}
    hoisted: list[Step] = []

    def keep(block: Steps) -> Steps:
        kept = []
        for step in block:
            if (
                isinstance(step, Load)
                and all(map(analysis.is_safe_anywhere, step.element.index))
                and not step.element.array.local
                and not ({step.element.array} | step.element.reads) & changes
            ):
                hoisted.append(replace(step, early=True))
            else:
                kept.append(_inside(step, keep))
        return tuple(kept)

    body = keep(loop.body)
    return [*hoisted, replace(loop, body=body)]
