"""Amends the rules of JAX's control flow that take a body to be free of effects.

Each amendment hands a body without an effect of Ferrule's to JAX's own rule, untouched.
`guarantees.py` decides which of them this JAX needs.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal, Primitive, primitives
from jax.interpreters import batching

from ferrule._jax import compat
from ferrule._jax.effects.ordering import EFFECT

Rule = Callable[..., Any]

# Zero, which hoisting takes to differ from step to step. It leaves only a literal behind.
_varying_zero_p = Primitive("ferrule_varying_zero")
_varying_zero_p.def_abstract_eval(lambda: jax.core.ShapedArray((), np.int32))


def amend_scan() -> None:
    """Differentiating a `scan` hoists what is the same in each step, where it would run once."""
    compat.wrap_scan_hoisting(_without_hoisting)


def amend_scan_in_checkpoint() -> None:
    """So does a checkpoint, by a rule of its own."""
    compat.partial_eval_rules()[_varying_zero_p] = _stage_zero
    rules = compat.checkpoint_rules()
    rules[_varying_zero_p] = _split_zero
    rules[primitives.scan_p] = _pinned_in_loop(rules[primitives.scan_p])


def amend_cond() -> None:
    """`vmap` of a `cond` runs both branches for all members."""
    rules = batching.fancy_primitive_batchers
    rules[primitives.cond_p] = _branching_by_member(rules[primitives.cond_p])


def amend_while_loop() -> None:
    """`vmap` of a `while_loop` goes on running members that have finished."""
    rules = batching.fancy_primitive_batchers
    rules[primitives.while_p] = _looping_by_member(rules[primitives.while_p])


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


def _pinned_in_loop(original: Rule) -> Rule:
    """Makes the body the one branch of a `cond`, from which nothing moves if its index varies."""

    def split(policy: Any, unknown: Sequence[bool], staged: Sequence[bool], scan: Any) -> Any:
        body = scan.params["jaxpr"]
        if EFFECT not in body.effects:
            return original(policy, unknown, staged, scan)

        def step(*operands: Any) -> Any:
            return primitives.cond_p.bind(_varying_zero_p.bind(), *operands, branches=(body,))

        with scan.ctx.manager:
            params = {**scan.params, "jaxpr": jax.make_jaxpr(step)(*body.in_avals)}
        return original(policy, unknown, staged, scan.replace(params=params))

    return split


def _stage_zero(trace: Any) -> Any:
    return trace.new_instantiated_literal(np.int32(0))


def _split_zero(policy: Any, unknown: Sequence[bool], staged: Sequence[bool], zero: Any) -> Any:
    """The backward pass gets a plain zero, so that nothing is saved for it."""
    plain = Literal(np.int32(0), zero.outvars[0].aval)
    return zero, zero.replace(primitive=jax.lax.add_p, invars=[plain, plain]), [False], [True], []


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
