"""Runs each rule as a program of its own, and tests batching rules against a loop."""

import contextlib
import re
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from ferrule._check import gradients, program, tracing
from ferrule._check.calls import Site, Values
from ferrule._check.children import Lab
from ferrule._check.examine import Verdict
from ferrule._check.gradients import Evaluate
from ferrule._check.program import Program
from ferrule._check.report import Finding
from ferrule._check.rules import Plan, Rule
from ferrule._check.runs import run_program
from ferrule._check.survey import Survey
from ferrule._check.values import differing, is_inexact, magnitude, show, widen
from ferrule._errors import CompileError

_MEMBERS = 3
# How errors say that there is no rule.
_REFUSAL = "has no derivative|cannot be differentiated|not (supported|implemented|differentiable)"


def examine_rule(lab: Lab, rule: Rule) -> Verdict:
    """Tests all inputs together, or each alone if the rule does not take them all."""
    is_backward = rule.eqn.primitive.name == "custom_vjp_call"
    inputs, modes = gradients.variables(rule), ["vjp"] if is_backward else ["vjp", "jvp"]
    if rule.batching:
        inputs, modes = list(range(len(rule.inputs))), ["vmap"]
    verdict: Verdict = []
    errors: dict[int, Exception] = {}
    supported: set[int] = set()
    trials = [(mode, inputs) for mode in modes if inputs]
    for mode, group in trials:
        try:
            prepared = _prepare(lab, rule, mode, group)
        except Exception as error:  # A rule may refuse in any way.
            trials += [(mode, [index]) for index in group if len(group) > 1]
            errors = ({group[0]: error} if len(group) == 1 else {}) | errors
            continue
        supported.update(group)
        if prepared:
            verdict += _test(lab, rule, mode, group, Survey(lab, *prepared))
        if any(isinstance(each, Finding) for each in verdict):
            return verdict
    # A rule that is absent claims nothing. One that is there and fails is worth a mention.
    if supported and rule.batching:
        return verdict
    for index, failure in errors.items():
        absent = isinstance(failure, NotImplementedError | CompileError)
        if index not in supported and not absent and not re.search(_REFUSAL, str(failure)):
            reason = f"For {rule.describe(index)}, {modes[0]} raises {failure!r}."
            sites = [site for site in _plain(lab, rule).sites if site.handler]
            verdict += [site.unchecked(reason) for site in sites[:1]]
    return verdict


def _prepare(lab: Lab, rule: Rule, mode: str, inputs: list[int]) -> tuple[Program, Any] | None:
    """The transformed equation and its arguments, if it is new and has to do with a handler."""
    closed, args = _batched(rule, inputs) if mode == "vmap" else gradients.plan(rule, mode, inputs)
    text = f"{closed}{closed.consts}{[value.any() for value in rule.values]}"
    if text in lab.examined or not tracing.may_call_out([rule.eqn, *closed.jaxpr.eqns]):
        return None
    built = program.build(lab, closed, args)
    lab.examined.add(text)
    return built, args


def _plain(lab: Lab, rule: Rule) -> Program:
    return program.build(lab, *rule.plan(rule, rule.inputs, rule.values))


def _test(lab: Lab, rule: Rule, mode: str, inputs: list[int], survey: Survey) -> Verdict:
    forward = _plain(lab, rule)
    sites = [site for site in survey.program.sites + forward.sites if site.handler]
    lab.targets += [site.name for site in sites]
    if mode == "vmap" and (failure := survey.run.failure) and failure.outcome.error:
        # The members may be at fault.
        return [failure.call.site.unchecked(f"On a batch it fails: {failure.outcome.error}")]
    if (verdict := survey.examine_calls()) or not sites:
        return verdict
    # The handler that only the rule calls is the likeliest culprit.
    own = {site.name for site in forward.sites}
    site = next((site for site in reversed(sites) if site.name not in own), sites[0])
    if not survey.run.finished:
        return [site.unchecked(f"Its rule fails on these arguments: {survey.run.error}")]
    with contextlib.ExitStack() as children:
        evaluate = _evaluator(lab, children)
        if mode == "vmap":
            return _compare_batch(site, survey, forward, evaluate)
        value = program.build(lab, *gradients.plan(rule, mode, inputs, value=True))
        got = evaluate(value, survey.args) or []
        if seen := _mismatch(got, forward, rule.values, evaluate, slack=np.inf):  # That is 2%.
            return [site.finding("wrong-gradient", f"Under a derivative, the value {seen}")]
        test = gradients.GradientTest(rule, mode, inputs, forward, survey.program, evaluate)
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


def _batched(rule: Rule, mapped: list[int]) -> Plan:
    """The equation under `vmap`, on members whose `mapped` floats are scaled."""

    def members(index: int, value: Values) -> Values:
        scales = (1, 0.75, 0.875) if index in mapped and is_inexact(value.dtype) else ()
        scaled = [(widen(value) * scale).astype(value.dtype) for scale in scales]
        return np.stack(scaled or [value] * _MEMBERS)

    def batch(*args: Any) -> Sequence[Any]:
        function = jax.vmap(rule, [0 if i in mapped else None for i in range(len(args))])
        return function(*(arg if i in mapped else arg[0] for i, arg in enumerate(args)))

    return rule.plan(batch, rule.inputs, [members(i, value) for i, value in enumerate(rule.values)])


def _compare_batch(site: Site, survey: Survey, forward: Program, evaluate: Evaluate) -> Verdict:
    for member in range(_MEMBERS):
        args = [np.asarray(arg[member]) for arg in survey.args]
        got = [batch[member] for batch in survey.run.results]
        if seen := _mismatch(got, forward, args, evaluate, slack=4):
            which = f"Under vmap, member {member} of a batch of {_MEMBERS}"
            return [site.finding("batch-mismatch", f"{which} {seen}")]
    return []


def _mismatch(
    results: list[Values], forward: Program, args: Sequence[Any], evaluate: Evaluate, slack: float
) -> str:
    """How `results` differ from those of the plain function, where it repeats its own."""
    alone, again = evaluate(forward, args), evaluate(forward, args)
    for index, arrays in enumerate(zip(results, alone or (), again or (), strict=False)):
        got, expected, repeated = map(np.ravel, arrays)
        wrong = differing(got, expected, magnitude(args), slack)
        if wrong.any() and not differing(repeated, expected).any():
            at = int(np.argmax(wrong))
            place = f"at flat index {at} of result {index}"
            return f"has {show(got[at])} {place}, but {show(expected[at])} alone."
    return ""
