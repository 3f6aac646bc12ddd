"""What `ferrule.check` uses to see into simulated CUDA code.

A process that observes never stops, so it should be a child. With a fork: call `prepare(target)`
in the parent, and `instrumented(target)` in the child, which uses neither JAX nor a compiler. With
a fresh process: call `start()` before anything is built. Then run the calls, and collect
`take_findings()` after each.

While it observes, the simulator moves each call's buffers to addresses that no other call has,
with wide gaps around them, and copies only the results back. So a handler never touches the
caller's operands or guard pages, and bytes of a result that it leaves unwritten keep their value.
A stream or pointer that a handler keeps shows from its second call on: run each call twice.
"""

import dataclasses
import json
import os

from ferrule._simulator import building, lines, native, registry
from ferrule._simulator.registry import Registration

UNCHECKED = "unchecked"
"""The kind of a record that says what could not be examined."""


@dataclasses.dataclass(frozen=True)
class Observation:
    """One thing that the simulator saw."""

    kind: str
    """A kind of `ferrule.check`'s findings, or `UNCHECKED`."""
    target: str
    operand: int | None
    result: int | None
    location: str | None
    """`file:line` in the user's source."""
    seen: str
    """What happened, as a clause with no full stop."""
    stopped: bool
    """Work was dropped or cut short here, so the call may fail and its results mean nothing."""


def is_simulated(target: str) -> bool:
    """Whether `cudasim.register` registered this target."""
    return target in registry.registered()


_prepared: dict[str, tuple[Registration, building.Library]] = {}


def prepare(target: str) -> None:
    """Makes the instrumented build of a target, but does not load it. May raise `CompileError`."""
    source = registry.registered()[target]
    _prepared[target] = (source, registry.build(source, instrumented=True))


def instrumented(target: str) -> tuple[int, int]:
    """Starts observing, and gives a target's instantiate (or 0) and execute stages.

    The addresses are those that JAX was given, which from now on lead to the instrumented build.
    """
    if target not in _prepared or _prepared[target][0] != registry.registered()[target]:
        prepare(target)
    start()
    return registry.connect(_prepared[target][1], target)[target]


def start() -> None:
    """Starts observing. Every simulated library that this process builds then is instrumented."""
    native.runtime().ferrule_cudasim_observe()


def take_findings() -> list[Observation]:
    """What was seen since the last time, with repeats left out."""
    if not native.is_observing():
        return []
    records = json.loads(os.fsdecode(native.runtime().ferrule_cudasim_take_findings()))
    return list(dict.fromkeys(_observation(**record) for record in records))


def _observation(
    kind: str,
    target: str,
    operand: int,
    result: int,
    place: lines.Place,
    other: lines.Place,
    seen: str,
    stopped: bool,
) -> Observation:
    if elsewhere := lines.locate(other):
        seen += f" (at {elsewhere})"
    return Observation(
        kind=kind,
        target=target,
        operand=operand if operand >= 0 else None,
        result=result if result >= 0 else None,
        location=lines.locate(place),
        seen=seen,
        stopped=stopped,
    )
