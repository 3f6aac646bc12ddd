"""Runs each rule as a program of its own, and tests batching rules against a loop."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from ferrule._check import gradients, program, tracing
from ferrule._check.calls import Site, Values
from ferrule._check.examine import Verdict
from ferrule._check.gradients import Evaluate, Plan
from ferrule._check.lab import Lab
from ferrule._check.program import Program
from ferrule._check.report import Unchecked
from ferrule._check.rules import Function, Piece
from ferrule._check.runs import run_program
from ferrule._check.survey import Survey
from ferrule._check.values import differing, is_inexact, magnitude, show, widen

_MEMBERS = 3


@dataclass
class Transforms:
    """Examines the rules of one check, each distinct one once."""

    lab: Lab
    targets: list[str] = field(default_factory=list)
    _seen: set[str] = field(default_factory=set)

    def examine(self, piece: Piece) -> Verdict:
        plans = gradients.plans(piece) if piece.rule.derivatives else {}
        if piece.rule.batching:
            plans["vmap"] = _batched(piece)
        verdict: Verdict = []
        forward = None
        for mode, (function, avals, args) in plans.items():
            try:
                closed = jax.make_jaxpr(piece.in_context(function, avals))(*args)
            except Exception as error:
                verdict += _untraceable(piece, mode, error)
                continue
            if not tracing.may_call_out(closed.jaxpr) and not _calls_out(piece):
                continue
            if (text := str(closed)) in self._seen:
                continue
            self._seen.add(text)
            forward = forward or self._build(piece.in_context(piece, piece.inputs), piece.values)
            try:
                built = program.build(self.lab, closed, args)
            except Exception as error:
                verdict += _untraceable(piece, mode, error)
                continue
            found = self._examine_program(piece, mode, forward, Survey(self.lab, built, args))
            verdict += found
            if found:
                break
        return verdict

    def _build(self, function: Function, args: Sequence[Any]) -> Program:
        return program.build(self.lab, jax.make_jaxpr(function)(*args), args)

    def _examine_program(
        self, piece: Piece, mode: str, forward: Program, survey: Survey
    ) -> Verdict:
        sites = [site for site in survey.program.sites + forward.sites if site.handler]
        self.targets += [site.name for site in sites]
        if mode == "vmap" and survey.run.failure and survey.run.failure.outcome.error:
            return []  # The members may be at fault, and the failure is not silent.
        if verdict := survey.examine_calls():
            return verdict
        if not sites or not survey.run.finished:
            return []
        # The handler that only the rule calls is the likeliest culprit.
        own = {site.name for site in forward.sites}
        site = next((site for site in reversed(sites) if site.name not in own), sites[0])
        with contextlib.ExitStack() as children:
            evaluate = _evaluator(self.lab, children)
            if mode == "vmap":
                return _compare_batch(site, survey, lambda *args: evaluate(forward, args))
            test = gradients.GradientTest(piece, mode, forward, survey.program, evaluate)
            return [*test.run(site), *(u for u in survey.not_run() if u.target not in own)]


def _evaluator(lab: Lab, children: contextlib.ExitStack) -> Evaluate:
    """Runs programs in one child for as long as it lives. None stands for a failed run."""
    child = children.enter_context(lab.child())
    deaths = 0

    def evaluate(compiled: Program, args: Sequence[Any]) -> list[Values] | None:
        nonlocal child, deaths
        if deaths > 3:
            return None
        run = run_program(lab, compiled, args, child=child, timeout=lab.timeout / 5)
        if run.failure and run.failure.outcome.death:
            deaths += 1
            child = children.enter_context(lab.child())
        return run.results if run.finished else None

    return evaluate


def _calls_out(piece: Piece) -> bool:
    inner = piece.rule.eqn.params.get("call_jaxpr")
    return inner is not None and tracing.may_call_out(inner.jaxpr)


def _untraceable(piece: Piece, mode: str, error: Exception) -> Verdict:
    """A rule that is absent claims nothing. One that is there and fails is worth a mention."""
    eqn = piece.rule.eqn
    promised = {"custom_vjp_call": "vjp", "custom_jvp_call": "jvp"}.get(eqn.primitive.name)
    refused = isinstance(error, NotImplementedError) or "cannot be differentiated" in str(error)
    if mode != promised or refused or not _calls_out(piece):
        return []
    name = eqn.params["call_jaxpr"].jaxpr.debug_info.func_name
    return [Unchecked(name, f"Its derivative rule raises {type(error).__name__}: {error}")]


def _batched(piece: Piece) -> Plan:
    """The piece under `vmap`, on members whose floats are scaled."""

    def members(value: Values) -> Values:
        scales = (1, 0.75, 0.875) if is_inexact(value.dtype) else ()
        scaled = [(widen(value) * scale).astype(value.dtype) for scale in scales]
        return np.stack(scaled or [value] * _MEMBERS)

    return jax.vmap(piece), piece.inputs, [members(value) for value in piece.values]


def _compare_batch(
    site: Site, survey: Survey, single: Callable[..., list[Values] | None]
) -> Verdict:
    for member in range(_MEMBERS):
        args = [np.asarray(arg[member]) for arg in survey.args]
        alone, again = single(*args), single(*args)
        if alone is None or again is None:
            continue
        for index, batch in enumerate(survey.run.results):
            got, expected = np.ravel(batch[member]), np.ravel(alone[index])
            wrong = differing(got, expected, magnitude(args), slack=4)
            if wrong.any() and not differing(np.ravel(again[index]), expected).any():
                first = int(np.argmax(wrong))
                finding = site.finding(
                    "batch-mismatch",
                    f"Under vmap, member {member} of a batch of {_MEMBERS} has {show(got[first])} "
                    f"at flat index {first} of result {index}, but {show(expected[first])} alone.",
                    "JAX trusts the batching rule to treat each member by itself.",
                    "make the handler loop over the leading axes, or have the rule call it once "
                    "for each member.",
                )
                return [finding]
    return []
