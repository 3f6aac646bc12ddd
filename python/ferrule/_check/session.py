"""One examination, from start to end."""

import contextlib
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np

from ferrule._check import program, targets, tracing
from ferrule._check.calls import Site
from ferrule._check.children import Lab
from ferrule._check.examine import Verdict
from ferrule._check.report import Finding, Report, Unchecked
from ferrule._check.rules import Function, is_array
from ferrule._check.survey import Survey
from ferrule._check.transforms import examine_rule
from ferrule._check.values import first_difference
from ferrule._errors import CompileError
from ferrule._jax import compat

# The proxy has one receiver.
_one_at_a_time = threading.RLock()
_APPLIED = (
    "It takes a derivative, whose calls were examined but not the rules that gave them. Check the "
    "function that is differentiated too."
)


def run_check(
    fn: Function, args: Sequence[Any], reference: Function | None, timeout: float
) -> Report:
    with _one_at_a_time, ThreadPoolExecutor(1, "ferrule.check") as forker:
        lab = Lab(timeout, forker)
        targets.withhold_bad_registrations(lab)
        with (
            jax.default_device(jax.devices("cpu")[0]),
            # A function may register its targets as it is traced or lowered.
            compat.screening_ffi_registrations(partial(targets.admit, lab)),
            np.errstate(all="ignore"),
            jax.disable_jit(False),
            jax.debug_nans(False),
            jax.debug_infs(False),
            jax.transfer_guard("allow"),
        ):
            verdict = _examine(lab, fn, args, reference)
    # One fault shows in many calls and trials.
    findings: dict[str, Finding] = {}
    for finding in (each for each in verdict if isinstance(each, Finding)):
        findings.setdefault(identity(finding), finding)
    unchecked = [each for each in dict.fromkeys(verdict) if isinstance(each, Unchecked)]
    return Report(list(findings.values()), unchecked, list(dict.fromkeys(lab.targets)))


def identity(finding: Finding) -> str:
    """Where a kind can concern several operands or results, the message starts with which."""
    several = finding.kind in ("input-modified", "output-unwritten", "output-read")
    return f"{finding.kind} {finding.target} {finding.message.partition('(')[0] * several}"


def _examine(lab: Lab, fn: Function, args: Sequence[Any], reference: Any = None) -> Verdict:
    name = getattr(fn, "__name__", "the function")
    try:
        closed, values = tracing.trace(fn, jax.tree.map(program.on_cpu, args))
    except Exception as error:  # A library that keeps state refuses tracing in its own way.
        return [Unchecked(name, f"It does not work under jax.jit: {_first_line(error)}")]
    build = partial(program.build, lab, closed, values)
    try:
        built = build(find_rules=True)
    except (NotImplementedError, ValueError, CompileError, jax.errors.JaxRuntimeError) as error:
        return [Unchecked(name, f"It cannot be compiled for the CPU: {_first_line(error)}")]
    survey = Survey(lab, built, values)
    verdict = survey.examine_calls() + lab.callbacks.findings
    verdict += survey.find_dropped_effects(partial(build, as_written=False))
    sites = [site for i, site in enumerate(built.sites) if site.handler and i in survey.run.reached]
    if reference is not None and survey.run.finished:
        difference = first_difference(reference, args, survey.run.results)
        verdict = _consult(difference, sites, name, verdict)
    lab.targets += [site.name for site in sites]
    # A faulty function would make its rules look wrong too.
    if survey.run.finished and not any(isinstance(each, Finding) for each in verdict):
        for index, rule in enumerate(built.rules):
            if not all(map(is_array, rule.eqn.invars)):
                reason = "Its rules are untested, as it takes a token or a mutable array."
                verdict.append(Unchecked(rule.eqn.primitive.name, reason))
            elif index in survey.run.taps:
                # A rule from inside a shard_map brings a mesh of its own.
                with jax.set_mesh(None) if rule.maps else contextlib.nullcontext():
                    verdict += examine_rule(lab, replace(rule, values=survey.run.taps[index]))
        if tracing.has_applied_rules(closed.jaxpr):
            inner = tracing.undifferentiated(fn)
            verdict += [Unchecked(name, _APPLIED)] if inner is fn else _examine(lab, inner, args)
    if survey.run.error is not None:
        verdict.append(Unchecked(name, f"It fails on these arguments: {survey.run.error}"))
    return verdict + survey.not_run()


def _first_line(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".partition("\n")[0]


def _consult(difference: str | None, sites: list[Site], name: str, verdict: Verdict) -> Verdict:
    """The verdict in the light of the function's `difference` from its reference."""
    findings = [each for each in verdict if isinstance(each, Finding)]
    if difference is None:
        # A handler may mean to read what it has just written in place. Only a reference can tell.
        meant = [f for f in findings if f.kind == "alias-assumed" and "needs them" in f.message]
        return [each for each in verdict if each not in meant]
    harmless = ["effect-dropped"] + ["batch-mismatch"] * all(not s.under_vmap for s in sites)
    if any(finding.kind not in harmless for finding in findings):
        return verdict
    suspects = [s for s in sites if s.origin != "jaxlib"] or sites
    names = ", ".join(dict.fromkeys(site.name for site in suspects)) or name
    site = Site("", names, None, True, suspects[0].where if suspects else "")
    return [*verdict, site.finding("wrong-result", difference)]
