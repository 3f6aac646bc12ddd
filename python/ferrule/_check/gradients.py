"""Tests a derivative rule against finite differences."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from ferrule._check import differences
from ferrule._check.calls import Site, Values
from ferrule._check.examine import Verdict
from ferrule._check.program import Program
from ferrule._check.rules import Plan, Rule
from ferrule._check.values import epsilon, is_inexact, widen
from ferrule._jax.linear import of_some

# Rules often use a cheaper formula than the function. A wrong one is off by far more.
_TOLERANCE = 0.01
_WEIGHTINGS = 4

Evaluate = Callable[[Program, Sequence[Any]], list[Values] | None]


def variables(rule: Rule) -> list[int]:
    """The inputs that have derivatives. Those that a rule's function closes over have none."""
    own = list(enumerate(rule.inputs))[rule.eqn.params.get("num_consts", 0) :]
    return [i for i, aval in own if is_inexact(aval.dtype) and aval.size]


def plan(rule: Rule, mode: str, inputs: list[int], *, value: bool = False) -> Plan:
    """The derivative by `inputs`, or the `value` that comes with it, given all inputs and seeds."""
    count = len(rule.inputs)

    def derivative(*args: Any) -> Sequence[Any]:
        function = of_some(rule, args[:count], inputs)
        primals, seeds = [args[i] for i in inputs], list(args[count:])
        if mode == "vjp":
            results, pull = jax.vjp(function, *primals)
            return list(results if value else pull(seeds))
        return list(jax.jvp(function, primals, seeds)[0 if value else 1])

    random = np.random.default_rng(0)
    avals = rule.outputs if mode == "vjp" else [rule.inputs[i] for i in inputs]
    seeds = [differences.noise(aval, random).astype(aval.dtype) for aval in avals]
    return rule.plan(derivative, [*rule.inputs, *avals], [*rule.values, *seeds])


@dataclass(frozen=True)
class _Comparison:
    claimed: float
    measured: float
    bound: float
    is_sharp: bool  # More steps would not tighten the bound much.

    @property
    def agrees(self) -> bool:
        return abs(self.claimed - self.measured) <= self.bound

    def __str__(self) -> str:
        measured = f"{self.measured:.5g} ± {self.bound:.2g}"
        return f"{self.claimed:.5g}, where finite differences give {measured}"


@dataclass
class GradientTest:
    """Compares `w . J v` as a rule gives it with finite differences, for one input at a time."""

    rule: Rule
    mode: str
    inputs: list[int]
    forward: Program
    derivative: Program
    evaluate: Evaluate
    random: np.random.Generator = field(default_factory=lambda: np.random.default_rng(1))

    def run(self, site: Site) -> Verdict:
        verdict: Verdict = []
        way = "backward (VJP)" if self.mode == "vjp" else "forward (JVP)"
        for index in self.inputs:
            # Most rules are right and most functions smooth, which a few evaluations show.
            quick = (self._compare(self.rule.values, index, quick=True) for _ in range(2))
            if all(result and result.is_sharp and result.agrees for result in quick):
                continue
            argument = self.rule.describe(index)
            results = self._probe([self.rule.values] * 2, index)
            # One mismatch may be an unlucky point, such as a tie. A wrong rule is wrong nearby too.
            if wrong := next((result for result in results if not result.agrees), None):
                results = self._probe([self._nearby(), self._nearby()], index)
            if not all(result.agrees for result in results):
                seen = f"The {way} rule is wrong for {argument}. Along a random direction it gives"
                return [site.finding("wrong-gradient", f"{seen} {wrong}.")]
            if not results:
                reason = "around these values the results are missing, not finite or too rough"
                verdict.append(
                    site.unchecked(f"The {way} rule is untested for {argument}: {reason}.")
                )
        return verdict

    def _nearby(self) -> list[Values]:
        values = list(self.rule.values)
        for i in self.inputs:
            step = differences.direction(values[i], self.random) / 50
            values[i] = np.asarray(widen(values[i]) + step, values[i].dtype)
        return values

    def _probe(self, points: list[Sequence[Values]], index: int) -> list[_Comparison]:
        return list(filter(None, (self._compare(point, index, quick=False) for point in points)))

    def _compare(self, point: Sequence[Values], index: int, *, quick: bool) -> _Comparison | None:
        avals, inputs = self.rule.outputs, self.inputs
        ends = np.cumsum([aval.size for aval in avals])
        direction = differences.direction(point[index], self.random)

        def along(step: float) -> Values:
            moved = np.asarray(widen(point[index]) + step * direction, point[index].dtype)
            results = self.evaluate(self.forward, [*point[:index], moved, *point[index + 1 :]])
            return _flat(results) if results else np.full(ends[-1], np.nan)

        eps = max(epsilon(each.dtype) for each in (point[index], *avals))
        slope, error = differences.slope(along, eps, quick=quick)
        known = np.isfinite(error)
        if not known.any():
            return None
        typical = np.median(np.abs(slope[known & (slope != 0)])) if slope[known].any() else 0
        trusted = known & (error <= (0.05 if eps < 1e-5 else 0.3) * (np.abs(slope) + typical))
        if not slope[trusted].any():
            # Where nothing moves at all, the rule may be a straight-through estimate.
            return _Comparison(0, 0, 0, is_sharp=False) if trusted.any() else None
        doubt = 3 * np.linalg.norm(error[trusted])
        # Errors may cancel under one choice of weights, and another costs only one more call.
        for _ in range(_WEIGHTINGS):
            masked = zip(avals, np.split(trusted, ends[:-1]), strict=True)
            draws = (differences.noise(a, self.random) * m.reshape(a.shape) for a, m in masked)
            seeds = weights = [np.asarray(w, a.dtype) for w, a in zip(draws, avals, strict=True)]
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
            # Zero times an infinite slope in an untrusted element is a NaN that is nobody's fault.
            if not np.isfinite(claimed) and not trusted.all():
                return None
            scale = max(np.linalg.norm(measured), np.linalg.norm(terms[np.isfinite(terms)]))
            allowance = max(_TOLERANCE, 8 * eps) * scale
            is_sharp = bool(trusted.all() and doubt <= allowance)
            result = _Comparison(float(claimed), measured.sum(), float(doubt + allowance), is_sharp)
            if not result.agrees:
                break
        return result


def _flat(arrays: Sequence[Values]) -> Values:
    return np.concatenate([widen(array).ravel() for array in arrays])
