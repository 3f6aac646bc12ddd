"""Tests a derivative rule against finite differences."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from ferrule._check import differences
from ferrule._check.calls import Site, Values
from ferrule._check.program import Program
from ferrule._check.report import Finding
from ferrule._check.rules import Function, Piece
from ferrule._check.values import epsilon, is_inexact, widen

# Rules often use a cheaper formula than the function. A wrong one is off by far more.
_TOLERANCE = 0.01
_WEIGHTINGS = 4

Evaluate = Callable[[Program, Sequence[Any]], list[Values] | None]
Plan = tuple[Function, list[Any], list[Values]]


def _moving(avals: Sequence[Any]) -> list[int]:
    return [i for i, aval in enumerate(avals) if is_inexact(aval.dtype) and aval.size]


def _variables(piece: Piece) -> list[int]:
    """The inputs that have derivatives. Those that a rule's function closes over have none."""
    return [i for i in _moving(piece.inputs) if i >= piece.rule.eqn.params.get("num_consts", 0)]


def plans(piece: Piece) -> dict[str, Plan]:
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

    def plan(function: Function, avals: list[Any]) -> Plan:
        seeds = [differences.noise(aval, random).astype(aval.dtype) for aval in avals]
        return function, [*piece.inputs, *avals], [*piece.values, *seeds]

    return {
        "vjp": plan(vjp, [piece.outputs[j] for j in outputs]),
        "jvp": plan(jvp, [piece.inputs[i] for i in inputs]),
    }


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

    piece: Piece
    mode: str
    forward: Program
    derivative: Program
    evaluate: Evaluate
    random: np.random.Generator = field(default_factory=lambda: np.random.default_rng(1))

    def run(self, site: Site) -> list[Finding]:
        values = self.piece.values
        for index in _variables(self.piece):
            if all(self._agrees_at_once(index) for _ in range(2)):
                continue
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

    def _agrees_at_once(self, index: int) -> bool:
        """Most rules are right and most functions smooth, which a few evaluations show."""
        result = self._compare(self.piece.values, index, quick=True)
        return result is not None and result.is_sharp and result.agrees

    def _probe(self, point: list[Values], index: int) -> str | None:
        """Describes a mismatch, if there is one."""
        result = self._compare(point, index, quick=False)
        return None if result is None or result.agrees else str(result)

    def _compare(self, point: list[Values], index: int, *, quick: bool) -> _Comparison | None:
        outputs = _moving(self.piece.outputs)
        avals = [self.piece.outputs[j] for j in outputs]
        ends = np.cumsum([aval.size for aval in avals])
        direction = differences.direction(point[index], self.random)

        def along(step: float) -> Values:
            moved = self._moved(point[index], step * direction)
            results = self.evaluate(self.forward, [*point[:index], moved, *point[index + 1 :]])
            return _flat([results[j] for j in outputs]) if results else np.full(ends[-1], np.nan)

        eps = max(epsilon(each.dtype) for each in (point[index], *avals))
        slope, error = differences.slope(along, eps, quick=quick)
        known = np.isfinite(error)
        if not known.any():
            return None
        typical = np.median(np.abs(slope[known & (slope != 0)])) if slope[known].any() else 0
        # Where nothing moves at all, the rule may be a straight-through estimate.
        trusted = known & (error <= (0.05 if eps < 1e-5 else 0.3) * (np.abs(slope) + typical))
        if not slope[trusted].any():
            return None
        inputs, doubt = _variables(self.piece), 3 * np.linalg.norm(error[trusted])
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
