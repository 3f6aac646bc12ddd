"""Calls that have an effect but are declared pure, and that the compiler therefore drops."""

from collections.abc import Callable

from ferrule._check import replay
from ferrule._check.calls import Death
from ferrule._check.program import Program
from ferrule._check.report import Finding
from ferrule._check.runs import run_program
from ferrule._check.subject import Subject
from ferrule._check.survey import Survey


def find_dropped_effects(survey: Survey, optimised: Callable[[], Program]) -> list[Finding]:
    """Counts the calls in the program as it is written, and as JAX and XLA compile it."""
    pure = (event for event in survey.log.first.values() if event.call.site.pure)
    events = [event for event in pure if event.call.site.origin != "jaxlib"]
    if not events or not survey.run.finished:
        return []
    run = run_program(survey.lab, optimised(), survey.args)
    if not run.finished:
        return []
    findings = []
    for event in events:
        # A signature ends with the site's claims, which the optimised program does not carry.
        key = event.call.signature[:-1]
        written, made = (
            sum(count for other, count in each.counts.items() if other[:-1] == key and other[-1][0])
            for each in (survey.run, run)
        )
        if made < written and (effect := _effect_of(survey.subject(event))):
            seen = (
                f"The handler {effect}, but the call is declared pure. Of the function's {written} "
                f"such calls, the compiled program makes {made}."
            )
            findings.append(event.call.site.finding("effect-dropped", seen))
    return findings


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
