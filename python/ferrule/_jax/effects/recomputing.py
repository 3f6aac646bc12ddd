"""Keeps effects out of the second run that a derivative makes of a `while_loop`."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
from jax.extend.core import jaxpr_as_fun, primitives

from ferrule._jax import compat
from ferrule._jax.effects.ordering import EFFECT

Rule = Callable[..., Any]


def amend_in_checkpoint() -> None:
    """Such a loop can save no values for its derivative, so JAX runs all of it again."""
    rules = compat.checkpoint_rules()
    rules[primitives.while_p] = partial(_split_for_checkpoint, rules[primitives.while_p])


def amend_linearized() -> None:
    """Likewise. It splits the loop by the rule of a checkpoint, so that is amended first."""
    rules = compat.partial_eval_rules()
    rules[primitives.while_p] = partial(_split_for_linearize, rules[primitives.while_p])


def _split_for_checkpoint(
    original: Rule, policy: Any, unknown: Sequence[bool], staged: Sequence[bool], loop: Any
) -> Any:
    if EFFECT not in loop.effects:
        return original(policy, unknown, staged, loop)
    if not any(unknown):  # Its results are saved instead.
        return loop, None, [False] * len(loop.outvars), [False] * len(loop.outvars), []
    cond, body = loop.params["cond_jaxpr"], loop.params["body_jaxpr"]
    if any(compat.split_without_saving(p, [False] * len(p.in_avals))[-1] for p in (cond, body)):
        raise NotImplementedError(
            "a while_loop uses the result of an effect, and this derivative would run the loop, "
            "and so the effect, a second time; use jax.lax.scan or jax.jvp, or keep the "
            "derivative away from the loop's inputs with jax.lax.stop_gradient"
        )
    now, later, carry, *rest = original(policy, unknown, staged, loop)
    if now is not None:
        first, second = loop.params["cond_nconsts"], loop.params["body_nconsts"]
        # With only those effects that act on unknown values, which the first run lacked.
        cond = compat.split_without_saving(cond, [*unknown[:first], *carry])[1]
        body = compat.split_without_saving(body, [*unknown[first : first + second], *carry])[1]
        effects = later.effects if EFFECT in body.effects else later.effects - {EFFECT}
        params = {**later.params, "cond_jaxpr": cond, "body_jaxpr": body}
        later = later.replace(params=params, effects=effects)
    return now, later, carry, *rest


def _split_for_linearize(original: Rule, trace: Any, *tracers: Any, **params: Any) -> Any:
    unknown = [not tracer.is_known() for tracer in tracers]
    effects = {*params["cond_jaxpr"].effects, *params["body_jaxpr"].effects}
    if EFFECT not in effects or not any(unknown):
        return original(trace, *tracers, **params)
    loop = jax.make_jaxpr(partial(primitives.while_p.bind, **params))(*(x.aval for x in tracers))
    now, later, unknown_results, _ = compat.split_without_saving(loop, unknown)
    known = [tracer.pval.get_known() for tracer in tracers if tracer.is_known()]
    early = iter(jaxpr_as_fun(now)(*known))
    (again,) = later.eqns
    late = trace.default_process_primitive(primitives.while_p, tracers, again.params)
    return [x if is_late else next(early) for x, is_late in zip(late, unknown_results, strict=True)]
