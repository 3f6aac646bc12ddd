"""Tries one batch, and makes sure that Ferrule's compiler made each of its builds."""

import collections
import contextlib
import warnings
from dataclasses import dataclass, field
from unittest import mock

import jax

import ferrule
from compiler.fuzzing.batch import FIRST_FOR_CUDA
from compiler.fuzzing.bodies import Body
from compiler.fuzzing.cases import Case, layout_of
from compiler.fuzzing.reference import Reference
from compiler.fuzzing.subject import Subject
from ferrule._build import jobs
from ferrule._native import compiled
from ferrule._simulator import observing


@dataclass
class Outcome:
    counts: collections.Counter = field(default_factory=collections.Counter)
    faults: list[str] = field(default_factory=list)


@contextlib.contextmanager
def _translations():
    """Collects the compiler's outputs. A refusal would otherwise lead to a plain build."""
    outputs, translate = [], compiled.translate

    def watched(*arguments):
        try:
            outputs.append(translate(*arguments))
        except compiled.Refused as refused:
            raise ferrule.CompileError(f"the compiler refused it, because {refused}") from None
        return outputs[-1]

    with mock.patch.object(compiled, "translate", watched):
        yield outputs


@contextlib.contextmanager
def _quick_builds(batch):
    # Unoptimised code that inlines every operation takes several times as long to build.
    flags = (*compiled._CPU_FLAGS, *["-Dalways_inline="] * ("-O0" in batch.flags))
    # The host's compiler has just taken these bodies, for the reference.
    with mock.patch.object(compiled, "_CPU_FLAGS", flags), mock.patch.object(jobs, "check"):
        yield


def _labels(batch, outputs):
    yield from ("kernels", batch.mode, "large" if batch.is_large else "small")
    yield (
        "Team"
        if batch.has_team
        else f"Index of {len(batch.grid)} axes"
        if batch.grid
        else "batched"
    )
    if batch.simulated:
        yield "simulator"
        if not batch.has_team and any("kGroup = 1," not in output.code for output in outputs):
            yield "ran plain loops by groups"
        return
    yield "lanes " + {"always": "always", "1": "chosen", "0": "never"}[batch.lanes]
    if any(
        output.notes[0].endswith(("members at a time", "Index at a time")) for output in outputs
    ):
        yield "ran in gangs of invocations"
    elif any(output.lanes for output in outputs):
        yield "ran loops by lanes"


def try_batch(batch, numbers, source=None):
    """`source` stands in for the op's own, to show that a fault would be found."""
    bodies = {number: Body(batch, number).lines() for number in numbers}
    reference, layout = Reference(batch, bodies), layout_of(batch)
    cases = {number: Case(batch, layout, reference, number) for number in numbers}
    decided = {number: case for number, case in cases.items() if case.is_decided}
    outcome = Outcome()
    outcome.counts["left out, as rounding decides them"] += len(cases) - len(decided)

    def attempt(chosen):
        try:
            with jax.enable_x64(), _translations() as outputs, warnings.catch_warnings():
                warnings.simplefilter("ignore")  # Of unused variables and the like.
                subject = Subject(batch, {number: bodies[number] for number in chosen}, source)
                results = subject.run({number: decided[number] for number in chosen})
        except (ferrule.CompileError, jax.errors.JaxRuntimeError) as error:
            known = len(outcome.faults)
            # One body is enough to show, and a search for all would take many builds.
            for half in (chosen[: len(chosen) // 2], chosen[len(chosen) // 2 :]):
                if len(chosen) > 1 and len(outcome.faults) == known:
                    attempt(half)
            if len(outcome.faults) == known:
                outcome.faults.append(f"seed {batch.seed}, bodies {chosen}: {str(error)[:600]}")
            return
        outcome.faults += [f"seed {batch.seed}: {each}" for each in observing.take_findings()]
        assert len(outputs) >= 2, "the value and the derivative go through the compiler"
        for number in chosen:
            if wrong := list(decided[number].differences(*results[number])):
                outcome.faults.append(f"seed {batch.seed}, body {number}: {'; '.join(wrong)}")
            else:
                outcome.counts.update(_labels(batch, outputs))

    if batch.seed >= FIRST_FOR_CUDA:
        observing.start()  # Right values do not show that threads race.
    if decided:
        with _quick_builds(batch):
            attempt(list(decided))
    return outcome
