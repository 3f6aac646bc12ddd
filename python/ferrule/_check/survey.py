"""Runs one program, picks the calls that deserve a close look, and examines them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from ferrule._check import memory, replay, targets
from ferrule._check.calls import Buffer, Call, Death, Values
from ferrule._check.children import Lab
from ferrule._check.examine import Verdict, examine
from ferrule._check.program import SINK, Program
from ferrule._check.report import Finding, Unchecked
from ferrule._check.runs import Event, Run, Turn, digest, run_program
from ferrule._check.subject import Subject
from ferrule._check.tracing import TAP
from ferrule._check.values import POISONS, differing, magnitude, poison

# The first calls are kept, for later ones that need what they set up.
_HISTORY_CALLS, _HISTORY_BYTES = 256, 256 << 20


@dataclass
class _Log:
    """Keeps a bounded sample of a run's calls."""

    first: dict[Any, Event] = field(default_factory=dict)  # by signature
    last: dict[Any, Event] = field(default_factory=dict)
    odd: dict[int, Event] = field(default_factory=dict)  # by site
    digests: dict[Turn, tuple[Any, Any]] = field(default_factory=dict)
    history: list[Event] = field(default_factory=list)
    history_bytes: int = 0

    def __call__(self, event: Event) -> None:
        turn, call, outcome = event
        self.first.setdefault(call.signature, event)
        self.last[call.signature] = event
        if outcome.simulated or memory.from_faults(call, outcome):
            self.odd.setdefault(turn.site, event)
        self.digests[turn] = (digest(call.operands), digest(outcome.results))
        self.history_bytes += call.size
        if len(self.history) < _HISTORY_CALLS and self.history_bytes < _HISTORY_BYTES:
            self.history.append(event)

    def before(self, turn: Turn) -> list[Call] | None:
        turns = [event.turn for event in self.history]
        if turn in turns:
            return [event.call for event in self.history[: turns.index(turn)]]
        return [] if turn == next(iter(self.digests), turn) else None


class Survey:
    """One program with its arguments."""

    def __init__(self, lab: Lab, program: Program, args: Sequence[Any]) -> None:
        self.lab, self.program, self.args = lab, program, args
        self.rerun, self.log = partial(run_program, lab, program, args), _Log()
        self.run = self.rerun(on_call=self.log)
        self._judged: dict[tuple[Turn, int, bytes], bool] = {}
        while self._retry_in_copy():
            pass

    def _retry_in_copy(self) -> bool:
        """A library that has started threads waits for them in vain in a fork, unlike its copy."""
        lab, failure = self.lab, self.run.failure
        if not failure or not failure.outcome.death or failure.outcome.death.cause != "hang":
            return False
        handler = failure.call.site.handler
        if handler is None or handler.origin != "user" or handler.library in lab.copied:
            return False
        copied, log = lab.copied, _Log()
        lab.copied |= {handler.library}
        run = self.rerun(timeout=lab.timeout / 5, on_call=log)
        if run.failure and run.failure.turn == failure.turn:
            lab.copied = copied
            return False
        self.run, self.log = run, log
        return True

    def examine_calls(self) -> Verdict:
        """Leaves out the signatures that earlier programs have covered, unless a call is odd."""
        log, run = self.log, self.run
        events = {event.turn: event for event in log.odd.values()}
        for signature, first in log.first.items():
            if signature not in self.lab.examined:
                events[first.turn] = first
                last = log.last[signature]
                if log.digests[last.turn] != log.digests[first.turn]:
                    events[last.turn] = last
        self.lab.examined.update(log.first)
        if len(events) < len(log.digests):
            events |= self._upset_by_garbage()
        if run.failure:
            events[run.failure.turn] = run.failure
        verdict: Verdict = []
        faulty = set()
        for event in events.values():
            if (name := event.call.site.name) not in faulty or event is run.failure:
                found = examine(self.subject(event), event.outcome, log.before(event.turn))
                verdict += found
                if found:
                    faulty.add(name)
        if run.missing:
            verdict.append(targets.explain_missing(self.lab, run.missing))
        return verdict

    def find_dropped_effects(self, optimised: Callable[[], Program]) -> list[Finding]:
        """Counts pure calls in the program as it is written, and as JAX and XLA compile it."""
        pure = (event for event in self.log.first.values() if event.call.site.pure)
        events = [event for event in pure if event.call.site.origin != "jaxlib"]
        if not events or not self.run.finished:
            return []
        run = run_program(self.lab, optimised(), self.args)
        if not run.finished:
            return []
        findings = []
        for event in events:
            # A signature ends with the site's claims, which the optimised program does not carry.
            key = event.call.signature[:-1]
            written, made = (
                sum(n for other, n in each.counts.items() if other[:-1] == key and other[-1][0])
                for each in (self.run, run)
            )
            if made < written and (effect := _effect_of(self.subject(event))):
                seen = (
                    f"The handler {effect}, but the call is declared pure. Of the function's "
                    f"{written} such calls, the compiled program makes {made}."
                )
                findings.append(event.call.site.finding("effect-dropped", seen))
        return findings

    def not_run(self) -> list[Unchecked]:
        reason = "The program stopped before this call."
        if self.run.finished:
            reason = (
                "This call did not run: it is in a branch that was not taken, or in a loop with no "
                "iterations. Check again with arguments that reach it."
            )
        sites = (site for i, site in enumerate(self.program.sites) if i not in self.run.reached)
        missed = [site.unchecked(reason) for site in sites if site.target not in (TAP, SINK)]
        elsewhere = "This call is not part of the CPU's program."
        return missed + [site.unchecked(elsewhere) for site in self.program.lost]

    def subject(self, event: Event) -> Subject:
        return Subject(self.lab, event.call, partial(self._matters, event))

    def _upset_by_garbage(self) -> dict[Turn, Event]:
        """For each site, the first call whose results change when they start as garbage."""
        upset: dict[int, Turn] = {}

        def compare(event: Event) -> None:
            operands, results = self.log.digests.get(event.turn, (None, None))
            if operands == digest(event.call.operands) and results != digest(event.outcome.results):
                upset.setdefault(event.turn.site, event.turn)

        failure = self.rerun(fill=1, on_call=compare).failure
        turns = {*upset.values(), *([failure.turn] if failure else [])}
        events: list[Event] = []
        if turns:
            self.rerun(on_call=lambda event: events.append(event) if event.turn in turns else None)
        return {event.turn: event for event in events}

    @cached_property
    def _unsteady(self) -> list[Values]:
        """Where the program's results differ from run to run anyway."""
        return self._changes(self.rerun()) or []

    def _changes(self, other: Run) -> list[Values] | None:
        """Masks over all that the program lets out, or None if it took another course."""
        if not other.finished or other.escaped.keys() != self.run.escaped.keys():
            return None
        inputs = magnitude(op.values for e in self.log.first.values() for op in e.call.operands)
        pairs = list(zip(other.results, self.run.results, strict=True))
        for turn, operands in self.run.escaped.items():
            both = zip(other.escaped[turn], operands, strict=True)
            pairs += [(a.values, b.values) for a, b in both]
        return [differing(a, b, inputs) for a, b in pairs if a.dtype.itemsize]

    def _matters(self, event: Event, index: int, mask: Values) -> bool:
        """Spoils those elements of one result, and sees whether the program's results change."""
        if not self.run.finished:
            return len(event.call.results) == 1  # Of several, one may be a workspace.
        key = (event.turn, index, np.packbits(mask).tobytes())
        if key not in self._judged:
            patterns = (*POISONS, 0)
            self._judged[key] = any(self._spoils(event.turn, index, mask, p) for p in patterns)
        return self._judged[key]

    def _spoils(self, turn: Turn, index: int, mask: Values, pattern: int) -> bool:
        def spoil(event: Event) -> tuple[Buffer, ...] | None:
            if event.turn != turn:
                return None
            results = list(event.outcome.results)
            result = results[index]
            garbage = poison(result.dtype, pattern)
            results[index] = result.holding(np.where(mask, garbage, result.values))
            spoiled.append(result)
            return tuple(results)

        spoiled: list[Buffer] = []
        changes = self._changes(self.rerun(on_call=spoil))
        if changes is None:
            return True
        if not any(change.any() for change in changes):
            return False
        noise = self._unsteady or [np.zeros_like(change) for change in changes]
        steady = [change for change, varies in zip(changes, noise, strict=True) if not varies.any()]
        if any(change.any() for change in steady):
            return True
        # What varies anyway may come from this very result, unless that is left as it was found.
        return bool(spoiled and np.any(spoiled[0].values[mask]))


def _effect_of(subject: Subject) -> str | None:
    call = subject.call
    if all(result.is_token for result in call.results):
        return "has no results, so it is there for its effect"
    others = subject.others
    # Lazy tables and caches settle after a call or two, but an effect goes on.
    sequences = [[call, call, call]]
    mere_status = call.results[0].size <= 8 and all(
        other.outcome.results == subject.base.results for other in others
    )
    echo = all(result in call.operands for result in subject.base.results)
    if others and (mere_status or echo):
        # Storing the latest value leaves no trace unless that value changes.
        sequences.append([call, call, others[0].call])
    for calls in sequences:
        with subject.child() as child:
            if effect := child.ask(4 * subject.patience, replay.find_effect, calls):
                return None if isinstance(effect, Death) else effect
    return None
