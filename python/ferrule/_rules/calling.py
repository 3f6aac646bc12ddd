"""Calls a rule on the arrays of one call of its op, and fits what it returns to their shapes.

A rule is stated for one batch member, as its op is. Arrays come and go with all the call's batch
axes, of length 1 where members share them.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp

from ferrule._jax.derivative_forms import fit
from ferrule._rules import parameters
from ferrule._rules.parameters import Rule
from ferrule._signature.model import ArrayParam, Role, python_name

Batched = Callable[..., list[Any]]


@dataclass(frozen=True)
class Site:
    """One call of an op."""

    batch: tuple[Any, ...]
    keywords: Mapping[str, Any]  # Its static values, template arguments and dims.


def call(
    rule: Rule, site: Site, arrays: Sequence[Any], targets: Mapping[ArrayParam, Any]
) -> dict[ArrayParam, Any]:
    """The change of each of `targets` that the rule gives, with the shape of its abstract value."""
    rank = len(site.batch)
    keywords = {name: value for name, value in site.keywords.items() if rule.takes(name)}
    axes = [axis for axis in range(rank) if site.batch[axis] != 1]
    params, summed = list(targets), []
    if rule.native:
        params = parameters.returned(rule, params)
        for result, param in zip(rule.native.results, params, strict=True):
            summed += [param] * (result.role is Role.SUM)
            for dim, length in zip(result.dims, targets[param].shape[rank:], strict=False):
                if isinstance(dim, str) and dim in rule.native.free_dims and rule.takes(dim):
                    keywords[python_name(dim)] = length
        # A Sum adds up all members, which is wrong along an axis that its target has.
        axes = [axis for axis in axes if any(targets[p].shape[axis] != 1 for p in summed)]

    def fitted(param: ArrayParam, value: Any) -> Any:
        dims = targets[param].shape[rank:]
        array = jnp.zeros(dims, targets[param].dtype) if value is None else jnp.asarray(value)
        if not jnp.issubdtype(targets[param].dtype, jnp.complexfloating):
            array = array.real
        if not rule.native or param in summed:
            array = jax.lax.expand_dims(array, range(rank))
        if array.shape[rank:] != dims:
            raise ValueError(
                f"{rule.label} gave the shape {array.shape[rank:]} for one batch member's "
                f"d{param.name}, but {param.name} has {dims}; a rule is written for one member, as "
                "its op is"
            )
        return array

    def invoke(*parts: Any) -> list[Any]:
        taken = parts if rule.native else [jax.lax.squeeze(x, range(rank)) for x in parts]
        given = rule.function(*taken, **keywords)
        given = given if isinstance(given, tuple | list) else [given]
        if len(given) != len(params):
            raise TypeError(
                f"{rule.label} returned {len(given)} arrays, but must return "
                f"({', '.join('d' + p.name for p in params)}), with None for one that is zero"
            )
        return list(map(fitted, params, given))

    function = functools.reduce(_mapped, axes, invoke)
    found = function(*_spanning([jnp.asarray(x) for x in arrays], site.batch))
    return {p: fit(array, targets[p].shape) for p, array in zip(params, found, strict=True)}


def _spanning(arrays: Sequence[Any], batch: tuple[Any, ...]) -> list[Any]:
    """A rule must run for every member, also if it leaves out the argument that has an axis."""
    first, *rest = arrays
    shape = [
        first.shape[axis] if any(x.shape[axis] != 1 for x in arrays) else length
        for axis, length in enumerate(batch)
    ]
    return [jnp.broadcast_to(first, (*shape, *first.shape[len(batch) :])), *rest]


def _mapped(function: Batched, axis: int) -> Batched:
    def over_axis(*arrays: Any) -> list[Any]:
        in_axes = [None if x.shape[axis] == 1 else axis for x in arrays]

        def member(*parts: Any) -> list[Any]:
            pairs = zip(parts, in_axes, strict=True)
            found = function(*(x if at is None else jnp.expand_dims(x, axis) for x, at in pairs))
            return [x.squeeze(axis) for x in found]

        return jax.vmap(member, in_axes, axis)(*arrays)

    return over_axis
