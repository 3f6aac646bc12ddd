"""Amends the rules of JAX's control flow that take a body to be free of effects.

Differentiating a `scan` moves whatever is the same in each step out of the loop, where an effect
would run once. `vmap` of a `cond` runs both branches for all members, and `vmap` of a `while_loop`
goes on running members that have finished. Each amendment hands a body without an effect of
Ferrule's to JAX's own rule, and none is installed before the first effect is traced.
"""

import functools
import types
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import primitives
from jax.interpreters import batching

from ferrule._jax import compat
from ferrule._jax.effects.ordering import EFFECT

Rule = Callable[..., Any]


@functools.cache
def install() -> None:
    compat.replace_scan_hoisting(_without_hoisting)
    remat_rules = compat.partial_eval.partial_eval_jaxpr_custom_rules
    remat_rules[primitives.scan_p] = _without_hoisting_in_remat(remat_rules[primitives.scan_p])
    rules = batching.fancy_primitive_batchers
    rules[primitives.cond_p] = _branching_by_member(rules[primitives.cond_p])
    rules[primitives.while_p] = _looping_by_member(rules[primitives.while_p])
    compat.let_barrier_clear_failures()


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


def _without_hoisting(original: Rule) -> Rule:
    def hoist(body: Any, constants: Sequence[Any], residuals: int, *more: Any) -> Any:
        if EFFECT not in body.effects:
            return original(body, constants, residuals, *more)
        return body, list(constants), [False] * residuals, []

    return hoist


def _without_hoisting_in_remat(original: Rule) -> Rule:
    """This rule splits the body in line, so a copy of it is given another function to split by."""

    def keep_in_loop(body: Any, varies: Sequence[bool], instantiate: Sequence[bool]) -> Any:
        constant = [not each for each in varies]
        avals = [aval for aval, fixed in zip(body.in_avals, constant, strict=True) if fixed]
        forward = jax.make_jaxpr(lambda *constants: constants)(*avals)
        before, *_ = compat.partial_eval.partial_eval_jaxpr_nounits(
            forward, [False] * len(avals), False
        )
        loop = compat.partial_eval.move_binders_to_front(body, constant)
        return before, loop, [True] * len(instantiate), avals

    splitter = types.SimpleNamespace(**vars(compat.partial_eval))
    splitter.partial_eval_jaxpr_nounits = keep_in_loop
    amended = types.FunctionType(original.__code__, {**original.__globals__, "pe": splitter})

    def split(*args: Any) -> Any:
        return (amended if EFFECT in args[-1].effects else original)(*args)

    return split


def _branching_by_member(original: Rule) -> Rule:
    def batch(axis: Any, operands: Sequence[Any], axes: Sequence[Any], **params: Any) -> Any:
        if axes[0] is None or not _needs_own_turn(axis, params["branches"]):
            return original(axis, operands, axes, **params)
        bind = functools.partial(primitives.cond_p.bind, **params)
        return each_member(bind, axis.size, operands, axes)

    return batch


def _looping_by_member(original: Rule) -> Rule:
    def batch(axis: Any, operands: Sequence[Any], axes: Sequence[Any], **params: Any) -> Any:
        if not _needs_own_turn(axis, (params["cond_jaxpr"], params["body_jaxpr"])):
            return original(axis, operands, axes, **params)
        bind = functools.partial(primitives.while_p.bind, **params)
        return each_member(bind, axis.size, operands, axes)

    return batch


def _needs_own_turn(axis: Any, bodies: Sequence[Any]) -> bool:
    """A collective over the mapped axis needs all members at once, so it is left to JAX."""
    effects = [effect for body in bodies for effect in body.effects]
    return EFFECT in effects and not any(getattr(e, "name", ...) == axis.name for e in effects)
