"""Finds what keeps the reverse of a stencil's loop from vectorising, and what is regular in it.

The loop is cut into runs in which no test of the counter changes and each index goes up by one.
In a run a load needs no mask, and the adjoints of each are added in a loop of their own.
"""

from collections.abc import Collection
from dataclasses import dataclass

from ferrule._derivatives.reversal import analysis
from ferrule._derivatives.reversal.steps import (
    Array,
    Element,
    For,
    If,
    Load,
    Value,
    element_of,
    reads_of,
    walk,
)
from ferrule._signature.model import Role


@dataclass(frozen=True)
class Runs:
    elements: tuple[Element, ...]  # Those that lie side by side.
    loaded: tuple[Element, ...]
    conditions: tuple[Value, ...]
    kinks: tuple[str, ...]  # All are constant in a run.


def find(loop: For, held: Collection[Array]) -> Runs | None:
    """None if the loop does as well without."""
    if not analysis.is_innermost(loop):
        return None
    counter, changes, steps = loop.counter, analysis.varying(loop), list(walk(loop.body))

    def is_regular(value: Value, slope: int) -> bool:
        movable = analysis.is_safe_anywhere(value) and not value.reads & changes
        return movable and value.slope(counter) == slope

    def is_stretch(element: Element) -> bool:
        array, index = element.array, element.index
        return (
            array.role in (Role.IN, Role.OUT)
            and array not in held
            and array.active
            and bool(index)
            and is_regular(index[-1], 1)
            and counter not in reads_of(index[:-1])
            and all(is_regular(part, 0) for part in index[:-1])
        )

    elements = dict.fromkeys(e for step in steps if (e := element_of(step)) and is_stretch(e))
    loads = [s.element for s in steps if isinstance(s, Load) and s.element in elements]
    tests = (s.condition for s in steps if isinstance(s, If))
    conditions = dict.fromkeys(test for test in tests if is_regular(test, 0))
    lasts = [element.index[-1] for element in elements]
    kinks = {k.text for v in (*lasts, *conditions) for k in v.kinks if counter in k.reads}
    overlap = any(
        a != b and a.array == b.array and not a.is_apart_from(b) for a in loads for b in loads
    )
    if not (kinks or overlap or set(elements) - {element_of(step) for step in loop.body}):
        return None
    kinks |= {condition.text for condition in conditions if counter in condition.reads}
    for element, last in zip(elements, lasts, strict=True):
        kinks.add(f"{element.array.name}.side({last.text})")
        kinks |= {f"{last.text} - {counter.name}"} if last.kinks else set()
    return Runs(
        tuple(elements), tuple(dict.fromkeys(loads)), tuple(conditions), tuple(sorted(kinks))
    )
