"""Turns a JAX function into a contender."""

from collections.abc import Callable

import jax
from jax import Array

from .problems import Call, Problem


def compiled(function: Callable[..., Array], problem: Problem, gradient: bool) -> Call:
    """A call that gives the result, and with `gradient` also the gradients of the loss.

    This is `value_and_grad` of the dot product with the cotangent, less the pass that would add
    the product up, which is none of the contender's work.
    """

    def with_gradients(cotangent: Array, *args: Array) -> list[Array]:
        def of(*chosen: Array) -> Array:
            given = dict(zip(problem.wrt, chosen, strict=True))
            return function(*(given.get(i, arg) for i, arg in enumerate(args)))

        out, pull_back = jax.vjp(of, *(args[i] for i in problem.wrt))
        return [out, *pull_back(cotangent)]

    args = jax.device_put((problem.cotangent, *problem.args) if gradient else problem.args)
    traced = with_gradients if gradient else lambda *args: [function(*args)]
    program = jax.jit(traced).lower(*args).compile()
    return lambda: jax.block_until_ready(program(*args))
