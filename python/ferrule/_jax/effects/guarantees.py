"""What effects need of JAX, each with a trial that is run at their first use.

JAX is amended only where a trial shows the need, and the trial then shows that the amendment acts.
A trial only traces a small program, with a stand-in for an effect, so it needs no backend.
"""

import threading
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.extend.core import Primitive, jaxprs_in_params
from jax.extend.core.primitives import cond_p, scan_p, while_p

from ferrule._jax import compat
from ferrule._jax.effects import ordering
from ferrule._jax.effects.control_flow import (
    amend_in_checkpoint,
    amend_linearized,
    amend_scan_in_checkpoint,
    amend_vmap,
)
from ferrule._jax.effects.ordering import EFFECT
from ferrule._versions import REMEDY_FOR_NEW_JAX

Function = Callable[[Any], Any]
Place = tuple[Any, ...]  # The equations around an effect, from the outermost in.

_IN_REMAT3 = "runs once under jax.checkpoint with jax_remat3"

_effect_p = Primitive("ferrule_trial")
_effect_p.multiple_results = True
_effect_p.def_effectful_abstract_eval(lambda: ([], {EFFECT}))
_guarantees: list[tuple[str, Callable[[], Any], Callable[[], None]]] = []
_lock = threading.RLock()


def require(op: str) -> None:
    """Raises `RuntimeError` unless this JAX, as it is set up, can be trusted with an effect."""
    with _lock:
        broken = _broken(compat.tracing_modes())
    for promise, cause in broken.items():
        if promise != _IN_REMAT3 or getattr(jax.config, "jax_remat3", False):
            raise RuntimeError(
                f"{op}: with JAX {jax.__version__}, Ferrule cannot make sure that an effect "
                f"{promise}; {REMEDY_FOR_NEW_JAX}"
            ) from cause


@cache
def _broken(modes: tuple[Any, ...]) -> dict[str, Exception | None]:
    broken: dict[str, Exception | None] = {}
    for promise, holds, amend in _guarantees:
        try:
            if not holds():
                amend()
                if not holds():
                    broken[promise] = None
        except Exception as error:  # A private part of JAX may fail in any way.
            broken[promise] = error
    return broken


def _guarantee(promise: str, amend: Callable[..., None], *arguments: Any) -> Function:
    """Decorates the trial of `promise`, which follows "an effect". It is amended at most once."""
    return lambda holds: _guarantees.append((promise, holds, cache(partial(amend, *arguments))))


@_guarantee("runs in program order", compat.register_ordered_effect, ordering.FerruleEffect)
def _in_order() -> bool:
    return all(kinds.contains(EFFECT) for kinds in compat.sets_of_ordered_effects())


@_guarantee("is seen inside jax.custom_vjp", compat.show_through_custom_vjp3, EFFECT)
def _in_custom_vjp() -> bool:
    function = jax.custom_vjp(_step())
    function.defvjp(lambda x: (x, None), lambda _, cotangent: (cotangent,))
    return _only_place(function) is not None


@_guarantee(_IN_REMAT3, compat.use_classic_remat_for, EFFECT)
def _in_checkpoint() -> bool:
    with compat.using_remat3():
        return _only_place(jax.grad(jax.checkpoint(_step()))) is not None


@_guarantee(
    "runs once in the forward rule of a jax.custom_vjp under jax.checkpoint",
    partial(compat.save_results_in_remat3, EFFECT),
)
def _in_forward_rule() -> bool:
    def runs_once(step: Function) -> bool:
        function = jax.custom_vjp(lambda x: x)
        function.defvjp(lambda x: (x, step(x)), lambda saved, cotangent: (saved * cotangent,))
        return _only_place(jax.grad(jax.checkpoint(function))) is not None

    with_rule = jax.custom_jvp(_step())
    with_rule.defjvps(lambda tangent, *_: tangent)
    return runs_once(_step()) and runs_once(jax.jit(with_rule, inline=True))


@_guarantee("runs in each step of a scan that is differentiated", compat.keep_in_scan, EFFECT)
def _in_scan() -> bool:
    return bool(_around(scan_p, jax.grad(_scan())))


@_guarantee("runs in each step of a scan under jax.checkpoint", amend_scan_in_checkpoint)
def _in_scan_in_checkpoint() -> bool:
    return bool(_around(scan_p, jax.grad(jax.checkpoint(_scan()))))


@_guarantee("runs once in each step of a while_loop under jax.checkpoint", amend_in_checkpoint)
def _in_loop_in_checkpoint() -> bool:
    after_loop = jax.checkpoint(lambda x: x * _while_loop()(lax.stop_gradient(x)))
    return _only_place(jax.grad(after_loop)) is not None


@_guarantee("runs once in each step of a while_loop under jax.linearize", amend_linearized)
def _in_linearized_loop() -> bool:
    return _only_place(lambda x: jax.linearize(_while_loop(), x)[1](x)) is not None


@_guarantee("runs only in the branch that a member takes under jax.vmap", amend_vmap, cond_p)
def _in_mapped_cond() -> bool:
    branches = jax.vmap(lambda x: lax.cond(x > 0, _step(), lambda x: x, x))
    return bool(_around(cond_p, branches, shape=(2,)))


@_guarantee("stops with its member's while_loop under jax.vmap", amend_vmap, while_p)
def _in_mapped_loop() -> bool:
    loops = _around(while_p, jax.vmap(_while_loop()), shape=(2,))
    return [each.params["cond_jaxpr"].out_avals[0].shape for each in loops] == [()]


_guarantee(
    "runs again once jax.effects_barrier has raised a failure",
    partial(compat.let_barrier_forget_failure, EFFECT),
)(partial(compat.barrier_forgets_failure, EFFECT))


def _step() -> Function:
    """A new function each time, of which JAX's caches hold nothing from before an amendment."""

    def step(x: Any) -> Any:
        _effect_p.bind()
        return lax.sin(x)

    return step


def _scan() -> Function:
    step = _step()
    return lambda x: lax.scan(lambda carry, _: (step(carry), None), x, length=2)[0]


def _while_loop() -> Function:
    return lambda x: lax.while_loop(lambda x: x > 0, _step(), x)


def _around(primitive: Primitive, function: Function, shape: tuple[int, ...] = ()) -> list[Any]:
    return [each for each in _only_place(function, shape) or () if each.primitive is primitive]


def _only_place(function: Function, shape: tuple[int, ...] = ()) -> Place | None:
    """None if the effect was dropped or repeated."""
    with jax.disable_jit(False), compat.using_finished_scan():
        traced = jax.make_jaxpr(function)(jax.core.ShapedArray(shape, np.float32))
    places = list(_places(traced.jaxpr, ()))
    return places[0] if len(places) == 1 else None


def _places(jaxpr: Any, around: Place) -> Iterator[Place]:
    for equation in jaxpr.eqns:
        inner = list(jaxprs_in_params(equation.params))
        if not inner and EFFECT in equation.effects:
            yield around
        for body in inner:
            yield from _places(body, (*around, equation))


ordering.when_restored.append(partial(require, "a stored program"))
