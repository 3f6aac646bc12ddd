"""Tests derivative rules against finite differences, and batching rules against a loop."""

import collections
import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from ferrule._check import differences, program, tracing
from ferrule._check.callbacks import Callbacks
from ferrule._check.calls import Site, Values
from ferrule._check.examine import Verdict
from ferrule._check.lab import Lab
from ferrule._check.program import Program
from ferrule._check.report import Finding, Unchecked
from ferrule._check.rules import Function, Piece
from ferrule._check.runs import run_program
from ferrule._check.survey import Survey
from ferrule._check.values import differing, epsilon, is_inexact, magnitude, show, widen

# Rules often use a cheaper formula than the function. A wrong one is off by far more.
_TOLERANCE = 0.01
_MEMBERS = 3


@dataclass
class Transforms:
    """Examines the rules of one check, each distinct one once."""

    lab: Lab
    callbacks: Callbacks
    examined: collections.Counter[Any]
    targets: list[str] = field(default_factory=list)
    _seen: set[str] = field(default_factory=set)

    def examine(self, piece: Piece) -> Verdict:
        plans = _derivatives(piece) if piece.rule.derivatives else {}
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
                built = program.build(self.lab, closed, args, self.callbacks)
            except Exception as error:
                verdict += _untraceable(piece, mode, error)
                continue
            found = self._examine_program(piece, mode, forward, Survey(self.lab, built, args))
            verdict += found
            if found:
                break
        return verdict

    def _build(self, function: Function, args: Sequence[Any]) -> Program:
        return program.build(self.lab, jax.make_jaxpr(function)(*args), args, self.callbacks)

    def _examine_program(
        self, piece: Piece, mode: str, forward: Program, survey: Survey
    ) -> Verdict:
        sites = [site for site in survey.program.sites + forward.sites if site.handler]
        self.targets += [site.name for site in sites]
        if mode == "vmap" and survey.run.failure and survey.run.failure.outcome.error:
            return []  # The members may be at fault, and the failure is not silent.
        if verdict := survey.examine_calls(self.examined):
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
            test = _GradientTest(piece, mode, forward, survey.program, evaluate)
            return [*test.run(site), *(u for u in survey.not_run() if u.target not in own)]


_Evaluate = Callable[[Program, Sequence[Any]], list[Values] | None]
_Plan = tuple[Function, list[Any], list[Values]]


def _evaluator(lab: Lab, children: contextlib.ExitStack) -> _Evaluate:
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


def _moving(avals: Sequence[Any]) -> list[int]:
    return [i for i, aval in enumerate(avals) if is_inexact(aval.dtype) and aval.size]


def _variables(piece: Piece) -> list[int]:
    """The inputs that have derivatives. Those that a rule's function closes over have none."""
    return [i for i in _moving(piece.inputs) if i >= piece.rule.eqn.params.get("num_consts", 0)]


def _derivatives(piece: Piece) -> dict[str, _Plan]:
    """Functions of the piece's inputs followed by tangents, or by cotangents."""
    inputs, outputs, count = _variables(piece), _moving(piece.outputs), len(piece.inputs)
    if not inputs or not outputs:
        return {}

    def split(args: Sequence[Any]) -> tuple[Function, list[Any]]:
        def function(*moved: Any) -> list[Any]:
            merged = dict(enumerate(args[:count])) | dict(zip(inputs, moved, strict=True))
            results = piece(*merged.values())
            return [results[j] for j in outputs]

        return function, [args[i] for i in inputs]

    def vjp(*args: Any) -> Sequence[Any]:
        function, primals = split(args)
        return list(jax.vjp(function, *primals)[1](list(args[count:])))

    def jvp(*args: Any) -> Sequence[Any]:
        return list(jax.jvp(*split(args), list(args[count:]))[1])

    random = np.random.default_rng(0)

    def plan(function: Function, avals: list[Any]) -> _Plan:
        blanks = (np.zeros(aval.shape, aval.dtype) for aval in avals)
        seeds = [differences.noise(blank, random).astype(blank.dtype) for blank in blanks]
        return function, [*piece.inputs, *avals], [*piece.values, *seeds]

    return {
        "vjp": plan(vjp, [piece.outputs[j] for j in outputs]),
        "jvp": plan(jvp, [piece.inputs[i] for i in inputs]),
    }


@dataclass
class _GradientTest:
    """Compares `w . J v` as a rule gives it with finite differences, for one input at a time."""

    piece: Piece
    mode: str
    forward: Program
    derivative: Program
    evaluate: _Evaluate
    random: np.random.Generator = field(default_factory=lambda: np.random.default_rng(1))

    def run(self, site: Site) -> list[Finding]:
        values = self.piece.values
        for index in _variables(self.piece):
            # One mismatch may be an unlucky point, such as a tie. A wrong rule is wrong nearby too.
            first = self._probe(values, index) or self._probe(values, index)
            if first and any(self._probe(self._nearby(), index) for _ in range(2)):
                rule = "backward (VJP)" if self.mode == "vjp" else "forward (JVP)"
                operand = f"{values[index].dtype}[{','.join(map(str, values[index].shape))}]"
                position = index - self.piece.rule.eqn.params.get("num_consts", 0)
                finding = site.finding(
                    "wrong-gradient",
                    f"The {rule} rule is wrong for argument {position} ({operand}). Along a "
                    f"random direction it gives {first}.",
                    "JAX cannot see into a handler and trusts the rule, so optimisers and "
                    "samplers follow a wrong slope without any error.",
                    "derive the rule again, and check the order of its operands, residuals and "
                    "results.",
                )
                return [finding]
        return []

    def _moved(self, value: Values, step: Values) -> Values:
        with np.errstate(all="ignore"):
            return np.asarray(widen(value) + step).astype(value.dtype)

    def _nearby(self) -> list[Values]:
        values = list(self.piece.values)
        for i in _variables(self.piece):
            values[i] = self._moved(values[i], differences.direction(values[i], self.random) / 50)
        return values

    def _probe(self, point: list[Values], index: int) -> str | None:
        """Describes a mismatch, if there is one."""
        inputs, outputs = _variables(self.piece), _moving(self.piece.outputs)
        avals = [self.piece.outputs[j] for j in outputs]
        ends = np.cumsum([aval.size for aval in avals])
        direction = differences.direction(point[index], self.random)

        def along(step: float) -> Values:
            moved = self._moved(point[index], step * direction)
            results = self.evaluate(self.forward, [*point[:index], moved, *point[index + 1 :]])
            return _flat([results[j] for j in outputs]) if results else np.full(ends[-1], np.nan)

        eps = max(epsilon(each.dtype) for each in (point[index], *avals))
        slope, error = differences.slope(along, eps)
        known = np.isfinite(error)
        if not known.any():
            return None
        typical = np.median(np.abs(slope[known & (slope != 0)])) if slope[known].any() else 0
        # Where nothing moves at all, the rule may be a straight-through estimate.
        trusted = known & (error <= (0.05 if eps < 1e-5 else 0.3) * (np.abs(slope) + typical))
        if not slope[trusted].any():
            return None
        weights = [
            (differences.noise(np.zeros(a.shape, a.dtype), self.random) * m.reshape(a.shape))
            for a, m in zip(avals, np.split(trusted, ends[:-1]), strict=True)
        ]
        weights = [np.asarray(w).astype(a.dtype) for w, a in zip(weights, avals, strict=True)]
        seeds = weights
        if self.mode == "jvp":
            seeds = [np.zeros_like(point[i]) for i in inputs]
            seeds[inputs.index(index)] = direction.astype(point[index].dtype)
        results = self.evaluate(self.derivative, [*point, *seeds])
        if results is None:
            return None
        if self.mode == "jvp":
            terms = _flat(results)[trusted] * _flat(weights)[trusted]
        else:
            terms = (widen(results[inputs.index(index)]) * direction)[direction != 0]
        measured = (slope * _flat(weights))[trusted].real
        claimed = np.sum(terms.real)
        # Zero times an infinite slope in an untrusted element makes a NaN that is nobody's fault.
        if not np.isfinite(claimed) and not trusted.all():
            return None
        bound = 3 * np.linalg.norm(error[trusted])
        scale = max(np.linalg.norm(measured), np.linalg.norm(terms[np.isfinite(terms)]))
        bound += max(_TOLERANCE, 8 * eps) * scale
        if abs(claimed - measured.sum()) <= bound:
            return None
        return f"{claimed:.5g}, where finite differences give {measured.sum():.5g} ± {bound:.2g}"


def _flat(arrays: Sequence[Values]) -> Values:
    return np.concatenate([widen(array).ravel() for array in arrays])


def _batched(piece: Piece) -> _Plan:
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
