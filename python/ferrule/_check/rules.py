"""Lifts an equation with a derivative or batching rule out of its program, to test it alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from ferrule._check.calls import Values
from ferrule._check.tracing import Rule
from ferrule._jax import compat

Function = Callable[..., Sequence[Any]]
# A function, the types of its arguments, and their values.
Plan = tuple[Function, list[Any], list[Values]]


@dataclass(frozen=True)
class Piece:
    """A rule's equation as a function, with the values that it had in the program."""

    rule: Rule
    values: list[Values]

    @property
    def inputs(self) -> list[Any]:
        return [atom.aval for atom in self.rule.eqn.invars]

    @property
    def outputs(self) -> list[Any]:
        return [self.rule.eqn.outvars[j].aval for j in self.rule.results]

    def describe(self, index: int) -> str:
        position = index - self.rule.eqn.params.get("num_consts", 0)
        return f"argument {position} ({self.inputs[index].str_short()})"

    def __call__(self, *args: Any) -> list[Any]:
        eqn = self.rule.eqn
        new_var = core.gensym()
        invars, outvars = ([new_var(v.aval) for v in each] for each in (eqn.invars, eqn.outvars))
        alone = eqn.replace(invars=invars, outvars=outvars)
        arrays = [outvars[j] for j in self.rule.results]
        info = jax.api_util.debug_info("ferrule.check", self.__call__, (), {}).with_unknown_names()
        jaxpr = core.Jaxpr([], invars, arrays, [alone], eqn.effects, info)
        return list(jax.core.eval_jaxpr(jaxpr, [], *args))

    def in_context(self, function: Function, avals: Sequence[Any]) -> Function:
        """Wraps a function of arguments like `avals`, so that it takes plain arrays anywhere."""

        def typed(*args: Any) -> Sequence[Any]:
            return function(*(_conform(arg, aval) for arg, aval in zip(args, avals, strict=True)))

        if not self.rule.maps:
            return typed
        innermost = self.rule.maps[-1].params
        axes = innermost["mesh"].axis_names
        mesh = innermost["mesh"].abstract_mesh.update(
            axis_types=(jax.sharding.AxisType.Auto,) * len(axes)
        )
        devices = np.array(jax.devices("cpu")[: mesh.size]).reshape(mesh.axis_sizes)
        mapped = jax.shard_map(
            lambda *args: [jnp.asarray(result)[None] for result in typed(*args)],
            mesh=jax.sharding.Mesh(devices, axes, axis_types=mesh.axis_types),
            in_specs=jax.P(),
            out_specs=jax.P(axes),
            check_vma=innermost["check_vma"],
        )
        return lambda *args: [result[0] for result in mapped(*args)]


def _conform(value: Any, aval: Any) -> Any:
    if jnp.issubdtype(aval.dtype, jax.dtypes.prng_key):
        value = jax.random.wrap_key_data(value, impl=compat.key_implementation(aval.dtype))
    if axes := tuple(aval.manual_axis_type.varying):
        value = jax.lax.pcast(value, axes, to="varying")
    return value
