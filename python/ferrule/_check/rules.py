"""A derivative or batching rule apart from its program, and what the program needs of it."""

import collections
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from ferrule._check.calls import Values
from ferrule._check.values import is_inexact

Function = Callable[..., Sequence[Any]]
Plan = tuple[Any, Sequence[Values]]  # A closed jaxpr, and its arguments.
# What is needed of a value. A rule may save results for itself alone.
UNUSED, VALUE, DERIVATIVE = range(3)


@dataclass(frozen=True)
class Rule:
    """An equation that brings a derivative or batching rule of its own, as a function."""

    eqn: Any
    maps: tuple[Any, ...]  # the shard_map equations around it
    results: list[int]  # those for which the program relies on the rule
    batching: bool
    values: Sequence[Values] = ()  # its operands in the program

    @property
    def inputs(self) -> list[Any]:
        return [atom.aval for atom in self.eqn.invars]

    @property
    def outputs(self) -> list[Any]:
        return [self.eqn.outvars[j].aval for j in self.results]

    def describe(self, index: int) -> str:
        position = index - self.eqn.params.get("num_consts", 0)
        return f"argument {position} ({self.inputs[index].str_short()})"

    def __call__(self, *args: Any) -> list[Any]:
        eqn = self.eqn
        new_var = core.gensym()
        invars, outvars = ([new_var(v.aval) for v in each] for each in (eqn.invars, eqn.outvars))
        alone = eqn.replace(invars=invars, outvars=outvars)
        arrays = [outvars[j] for j in self.results]
        info = jax.api_util.debug_info("ferrule.check", self.__call__, (), {}).with_unknown_names()
        jaxpr = core.Jaxpr([], invars, arrays, [alone], eqn.effects, info)
        return list(jax.core.eval_jaxpr(jaxpr, [], *args))

    def plan(self, function: Function, avals: Sequence[Any], values: Sequence[Values]) -> Plan:
        """Traces a function of arguments like `avals`, so that it takes plain arrays anywhere."""

        def typed(*args: Any) -> Sequence[Any]:
            return function(*(_conform(arg, aval) for arg, aval in zip(args, avals, strict=True)))

        if not self.maps:
            return jax.make_jaxpr(typed)(*values), values
        innermost = self.maps[-1].params
        mesh = innermost["mesh"]
        devices = np.array(jax.devices("cpu")[: mesh.size]).reshape(mesh.axis_sizes)
        mapped = jax.shard_map(
            lambda *args: [jnp.asarray(result)[None] for result in typed(*args)],
            mesh=jax.sharding.Mesh(devices, mesh.axis_names),  # Its axes are automatic.
            in_specs=jax.P(),
            out_specs=jax.P(mesh.axis_names),
            check_vma=innermost["check_vma"],
        )
        return jax.make_jaxpr(lambda *args: [each[0] for each in mapped(*args)])(*values), values


def _conform(value: Any, aval: Any) -> Any:
    if jnp.issubdtype(aval.dtype, jax.dtypes.prng_key):
        value = jax.random.wrap_key_data(value, impl=jax.random.key_impl(jnp.zeros((), aval.dtype)))
    if axes := tuple(aval.manual_axis_type.varying):
        value = jax.lax.pcast(value, axes, to="varying")
    return value


def is_array(atom: Any) -> bool:
    return type(atom.aval) is jax.core.ShapedArray


def needs(jaxpr: Any, wanted: Sequence[int]) -> list[list[int]]:
    """For each equation, what is needed of its results, if the jaxpr's are `wanted` so."""
    # A jaxpr's results need not be those of the equation around it.
    if len(wanted) != len(jaxpr.outvars):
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
