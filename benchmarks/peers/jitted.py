"""Turns a JAX function into a contender."""

from collections.abc import Callable

import jax
import numpy as np
from jax import Array

from .problems import Call, Problem


def traced(
    function: Callable[..., Array], problem: Problem, gradient: bool
) -> Callable[..., list[Array]]:
    """From `arguments` to the result, and with `gradient` also the gradients of the loss.

    This is `value_and_grad` of the dot product with the cotangent, less the pass that would add
    the product up, which is none of the contender's work.
    """

    def with_gradients(cotangent: Array, *args: Array) -> list[Array]:
        def of(*chosen: Array) -> Array:
            given = dict(zip(problem.wrt, chosen, strict=True))
            return function(*(given.get(i, arg) for i, arg in enumerate(args)))

        out, pull_back = jax.vjp(of, *(args[i] for i in problem.wrt))
        return [out, *pull_back(cotangent)]

    return with_gradients if gradient else lambda *args: [function(*args)]


def arguments(problem: Problem, gradient: bool) -> tuple[np.ndarray, ...]:
    return (problem.cotangent, *problem.args) if gradient else problem.args


def compiled(function: Callable[..., Array], problem: Problem, gradient: bool) -> Call:
    args = jax.device_put(arguments(problem, gradient))
    program = jax.jit(traced(function, problem, gradient)).lower(*args).compile()
    return lambda: jax.block_until_ready(program(*args))
