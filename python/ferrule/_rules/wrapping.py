"""Puts rules around one use of the primitive."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
from jax.custom_derivatives import SymbolicZero

from ferrule._jax.call import Call
from ferrule._jax.effects.ordering import EFFECT
from ferrule._jax.linear import Function, LinearMap, zeros
from ferrule._jax.sharding import types
from ferrule._rules import calling
from ferrule._rules.calling import Site
from ferrule._rules.parameters import Rule, Source
from ferrule._signature.model import ArrayParam, Role, Signature

# From a call and its operands to its results, as `primitive.bind`.
Bind = Callable[[Call, Sequence[Any]], list[Any]]
Avals = Mapping[ArrayParam, Any]
Arrays = dict[ArrayParam, Any]
# From the signature of an instance to its jvp rule and its vjp rule.
Rules = Callable[[Signature], tuple["Bound | None", "Bound | None"]]


@dataclass(frozen=True)
class Bound:
    """A rule, with what it is given and what it must give."""

    rule: Rule
    sources: Sequence[Source]
    targets: Sequence[ArrayParam]

    def function(
        self, site: Site, fixed: Sequence[Source], inputs: Avals, outputs: Avals, every: Avals
    ) -> Function:
        """From the values of `fixed` and the changes of `inputs` to those of `outputs`.

        `every` has the abstract value of each of the op's arrays, at that end of the rule.
        """

        def function(values: Sequence[Any], changes: Sequence[Any]) -> list[Any]:
            given = dict(zip(fixed, values, strict=True))
            given |= {Source(p, "linear"): x for p, x in zip(inputs, changes, strict=True)}
            for param in inputs:
                if Source(param, "linear") not in self.sources:
                    raise self._lacks("takes", param)
            arrays = [given[s] if s in given else zeros(every[s.param]) for s in self.sources]
            found = calling.call(self.rule, site, arrays, {p: every[p] for p in self.targets})
            for param in outputs:
                if param not in found:
                    raise self._lacks("gives", param)
            return [types.conform(found[param], aval) for param, aval in outputs.items()]

        return function

    def _lacks(self, verb: str, param: ArrayParam) -> TypeError:
        return TypeError(
            f"{self.rule.label} {verb} no d{param.name}, which this derivative needs; add it, or "
            f"keep the derivative away from {param.name} with jax.lax.stop_gradient"
        )


def _avals(params: Sequence[ArrayParam], arrays: Sequence[Any]) -> dict[ArrayParam, Any]:
    pairs = zip(params, arrays, strict=True)
    return {p: jax.typeof(x).to_tangent_aval().update(weak_type=False) for p, x in pairs}


def linear_call(
    inner: Bind, site: Site, bound: Bound, call: Call, operands: Sequence[Any]
) -> list[Any]:
    arrays = dict(zip(call.operands, operands, strict=True))
    starts = [p for p in call.operands if p.role is Role.SUM]
    fixed = [p for p in call.operands if p not in (*bound.targets, *starts)]
    before = _avals(call.operands, operands)
    shapes = jax.make_jaxpr(lambda *x: inner(call, x))(*operands).out_avals
    after = dict(zip(call.results, shapes, strict=True))
    pull_back = bound.function(
        site,
        [Source(p, "argument") for p in fixed],
        after,
        {p: before[p] for p in bound.targets},
        before,
    )

    def forward(values: Sequence[Any], linear: Sequence[Any]) -> list[Any]:
        given = dict(zip((*fixed, *bound.targets, *starts), (*values, *linear), strict=True))
        return inner(call, [given[p] for p in call.operands])

    def backward(values: Sequence[Any], cotangents: Sequence[Any]) -> list[Any]:
        passed = [cotangents[call.results.index(p)] for p in starts]
        return [*pull_back(values, cotangents), *passed]

    inputs = tuple(before[p] for p in (*bound.targets, *starts))
    effects = frozenset([EFFECT] if call.is_effect else [])
    linear = LinearMap(call.name, forward, backward, inputs, tuple(shapes), effects)
    return linear([arrays[p] for p in fixed], [arrays[p] for p in (*bound.targets, *starts)])


def differentiable(
    inner: Bind, site: Site, rules: Rules, call: Call, operands: Sequence[Any]
) -> list[Any]:
    def rule(primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        primal = replace(call, differentiated=call.is_effect)
        results = differentiable(inner, site, rules, primal, primals)
        moving = {
            param: tangent
            for param, tangent in zip(call.operands, tangents, strict=True)
            if not isinstance(tangent, SymbolicZero) and param.is_inexact()
        }
        starts = {p: moving.pop(p) for p in call.results if p.role is Role.SUM and p in moving}
        found = {}
        if moving and any(p.is_inexact() for p in call.results):
            found = push_forward(primals, results, moving)
        for param, start in starts.items():
            found[param] = found[param] + start if param in found else start
        return results, [
            found[p] if p in found else SymbolicZero(jax.typeof(x).to_tangent_aval())
            for p, x in zip(call.results, results, strict=True)
        ]

    def push_forward(primals: Sequence[Any], results: Sequence[Any], moving: Arrays) -> Arrays:
        jvp, vjp = rules(call.instance.signature)
        values = {Source(p, "argument"): x for p, x in zip(call.operands, primals, strict=True)}
        values |= {Source(p, "result"): x for p, x in zip(call.results, results, strict=True)}
        # Only what a rule takes is kept for the backward pass.
        fixed = [source for source in values if any(r and source in r.sources for r in (jvp, vjp))]
        before, after = _avals(call.operands, primals), _avals(call.results, results)
        inputs = {p: before[p] for p in moving}
        outputs = {p: aval for p, aval in after.items() if p.is_inexact()}
        ins, outs = tuple(inputs.values()), tuple(outputs.values())
        forward = jvp.function(site, fixed, inputs, outputs, before | after) if jvp else None
        backward = vjp.function(site, fixed, outputs, inputs, after | before) if vjp else None
        forward = forward or _derived(call.name, "jvp", backward, outs)
        backward = backward or _derived(call.name, "vjp", forward, ins)
        linear = LinearMap(f"{call.name}.jvp", forward, backward, ins, outs)
        tangents = linear([values[source] for source in fixed], list(moving.values()))
        return dict(zip(outputs, tangents, strict=True))

    function = jax.custom_jvp(lambda *primals: inner(call, primals))
    function.defjvp(rule, symbolic_zeros=True)
    return function(*operands)


def _derived(op: str, role: str, other: Function | None, inputs: Sequence[Any]) -> Function:
    """The rule that was not given, as the transpose of the one that was."""
    assert other

    def function(fixed: Sequence[Any], linear: Sequence[Any]) -> Sequence[Any]:
        at = [zeros(aval) for aval in inputs]
        jax.eval_shape(other, fixed, at)  # Its own faults first.
        try:
            outputs, pull_back = jax.vjp(lambda *changes: list(other(fixed, changes)), *at)
            return list(pull_back(list(map(types.conform, linear, map(jax.typeof, outputs)))))
        except (TypeError, ValueError, NotImplementedError) as error:
            mode = "forward" if role == "jvp" else "reverse"
            raise TypeError(
                f"{op}: {mode} mode needs a {role} rule, as JAX cannot transpose the rule that "
                f"was given; add one with with_derivatives({role}=..., ...)"
            ) from error

    return function
