"""What a function needs of each of its values. A rule may save results for itself alone."""

import collections
from collections.abc import Sequence
from typing import Any

import jax

from ferrule._check.values import is_inexact

UNUSED, VALUE, DERIVATIVE = range(3)


def is_array(atom: Any) -> bool:
    return type(atom.aval) is jax.core.ShapedArray


def needs(jaxpr: Any, wanted: Sequence[int]) -> list[list[int]]:
    """For each equation, what is needed of its results, if the jaxpr's are `wanted` so."""
    if len(wanted) != len(jaxpr.outvars):  # They are not the results of the equation around it.
        wanted = [DERIVATIVE] * len(jaxpr.outvars)
    needed: dict[int, int] = collections.defaultdict(int)

    def need(atom: Any, level: int) -> None:
        most = VALUE if is_array(atom) and not is_inexact(atom.aval.dtype) else DERIVATIVE
        needed[id(atom)] = max(needed[id(atom)], min(level, most))

    for atom, level in zip(jaxpr.outvars, wanted, strict=True):
        need(atom, level)
    for eqn in reversed(jaxpr.eqns):
        level = max([VALUE if eqn.effects else UNUSED, *(needed[id(v)] for v in eqn.outvars)])
        if eqn.primitive.name == "stop_gradient":
            level = min(level, VALUE)
        # What goes into a mutable array, or round a loop, may be needed later.
        for var in eqn.outvars[: eqn.params.get("num_carry")]:
            need(var, level if eqn.primitive.name in ("scan", "while") else UNUSED)
        for atom in eqn.invars:
            need(atom, level if all(map(is_array, eqn.invars)) else DERIVATIVE)
    return [[needed[id(var)] for var in eqn.outvars] for eqn in jaxpr.eqns]
