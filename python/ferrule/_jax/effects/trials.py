"""Small programs that show whether JAX's transformations keep an effect where it was written.

Each is only traced, with a stand-in for an effect, so a trial needs no compiler and no backend.
"""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.extend.core import Primitive, primitives

from ferrule._jax import compat
from ferrule._jax.effects.ordering import EFFECT

Function = Callable[[Any], Any]
Place = tuple[Any, ...]  # The equations around an effect, from the outermost in.

_effect_p = Primitive("ferrule_trial")
_effect_p.multiple_results = True
_effect_p.def_effectful_abstract_eval(lambda: ([], {EFFECT}))


def custom_vjp_shows_it() -> bool:
    function = jax.custom_vjp(_step())
    function.defvjp(lambda x: (x, None), lambda _, cotangent: (cotangent,))
    return _only_place(function) is not None


def checkpoint_runs_it_once() -> bool:
    with compat.using_remat3():
        return _only_place(jax.grad(jax.checkpoint(_step()))) is not None


def checkpoint_runs_it_once_in_a_forward_rule() -> bool:
    def runs_once(step: Function) -> bool:
        function = jax.custom_vjp(lambda x: x)
        function.defvjp(lambda x: (x, step(x)), lambda saved, cotangent: (saved * cotangent,))
        return _only_place(jax.grad(jax.checkpoint(function))) is not None

    with_rule = jax.custom_jvp(_step())
    with_rule.defjvps(lambda tangent, *_: tangent)
    return runs_once(_step()) and runs_once(jax.jit(with_rule, inline=True))


def scan_runs_it_in_each_step() -> bool:
    return bool(_around(primitives.scan_p, jax.grad(_scan())))


def scan_in_checkpoint_runs_it_in_each_step() -> bool:
    return bool(_around(primitives.scan_p, jax.grad(jax.checkpoint(_scan()))))


def while_loop_in_checkpoint_runs_it_once() -> bool:
    return _only_place(jax.grad(jax.checkpoint(_after_while_loop()))) is not None


def linearized_while_loop_runs_it_once() -> bool:
    return _only_place(lambda x: jax.linearize(_while_loop(), x)[1](x)) is not None


def mapped_cond_runs_it_in_its_branch() -> bool:
    def branch(x: Any) -> Any:
        return lax.cond(x > 0, _step(), lambda x: x, x)

    return bool(_around(primitives.cond_p, jax.vmap(branch), shape=(2,)))


def mapped_while_loop_stops_it_for_each_member() -> bool:
    loops = _around(primitives.while_p, jax.vmap(_while_loop()), shape=(2,))
    return [each.params["cond_jaxpr"].out_avals[0].shape for each in loops] == [()]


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


def _after_while_loop() -> Function:
    return lambda x: x * _while_loop()(lax.stop_gradient(x))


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
        inner = list(compat.inner_jaxprs(equation.params))
        if not inner and EFFECT in equation.effects:
            yield around
        for body in inner:
            yield from _places(body, (*around, equation))
