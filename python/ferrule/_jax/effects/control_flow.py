"""Amends the rules of JAX's control flow that take a body to be free of effects.

Each amendment hands a body without an effect of Ferrule's to JAX's own rule, untouched.
`guarantees.py` decides which of them this JAX needs.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal, Primitive, jaxpr_as_fun, jaxprs_in_params, primitives
from jax.interpreters import batching

from ferrule._jax import compat
from ferrule._jax.effects.ordering import EFFECT

Rule = Callable[..., Any]

# Zero, which hoisting takes to differ from step to step. It leaves only a literal behind.
_varying_zero_p = Primitive("ferrule_varying_zero")
_varying_zero_p.def_abstract_eval(lambda: jax.core.ShapedArray((), np.int32))


def amend_scan_in_checkpoint() -> None:
    """A checkpoint hoists what is the same in each step of a `scan`, where it would run once.

    The body becomes the one branch of a `cond`, from which nothing moves if its index varies.
    """
    rules = compat.checkpoint_rules()
    original = rules[primitives.scan_p]

    def split(policy: Any, unknown: Sequence[bool], staged: Sequence[bool], scan: Any) -> Any:
        body = scan.params["jaxpr"]
        if EFFECT not in body.effects:
            return original(policy, unknown, staged, scan)

        def step(*operands: Any) -> Any:
            return primitives.cond_p.bind(_varying_zero_p.bind(), *operands, branches=(body,))

        with scan.ctx.manager:
            params = {**scan.params, "jaxpr": jax.make_jaxpr(step)(*body.in_avals)}
        return original(policy, unknown, staged, scan.replace(params=params))

    compat.partial_eval_rules()[_varying_zero_p] = lambda t: t.new_instantiated_literal(np.int32(0))
    rules[_varying_zero_p] = _split_zero
    rules[primitives.scan_p] = split


def amend_vmap(primitive: Primitive) -> None:
    """`vmap` runs both branches of a `cond`, and finished members of a `while_loop`."""
    original = batching.fancy_primitive_batchers[primitive]

    def batch(axis: Any, operands: Sequence[Any], axes: Sequence[Any], **params: Any) -> Any:
        effects = [effect for body in jaxprs_in_params(params) for effect in body.effects]
        takes_one_branch = primitive is primitives.cond_p and axes[0] is None
        # A collective over the mapped axis needs all members at once, so it is left to JAX.
        has_collective = any(getattr(e, "name", ...) == axis.name for e in effects)
        if EFFECT not in effects or takes_one_branch or has_collective:
            return original(axis, operands, axes, **params)
        return each_member(partial(primitive.bind, **params), axis.size, operands, axes)

    batching.fancy_primitive_batchers[primitive] = batch


def each_member(
    function: Callable[..., Sequence[Any]],
    size: Any,
    operands: Sequence[Any],
    axes: Sequence[int | None],
) -> tuple[list[Any], list[int]]:
    """A batching rule that calls `function` for one member after another."""
    mapped = {
        i: jnp.moveaxis(operands[i], axis, 0) for i, axis in enumerate(axes) if axis is not None
    }

    def step(_: None, member: dict[int, Any]) -> tuple[None, list[Any]]:
        return None, list(function(*(member.get(i, x) for i, x in enumerate(operands))))

    _, results = jax.lax.scan(step, None, mapped, length=size)
    return results, [0] * len(results)


def _split_zero(policy: Any, unknown: Sequence[bool], staged: Sequence[bool], zero: Any) -> Any:
    """The backward pass gets a plain zero, so that nothing is saved for it."""
    plain = Literal(np.int32(0), zero.outvars[0].aval)
    return zero, zero.replace(primitive=jax.lax.add_p, invars=[plain, plain]), [False], [True], []


def amend_in_checkpoint() -> None:
    """A `while_loop` can save no values for its derivative, so JAX runs all of it again."""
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
