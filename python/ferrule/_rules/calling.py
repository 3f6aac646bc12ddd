"""Calls a rule on the arrays of one call of its op, and fits what it returns to their shapes.

A rule is stated for one batch member, as its op is. Arrays come and go with all the call's batch
axes, of length 1 where members share them.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp

from ferrule._rules import parameters
from ferrule._rules.parameters import Rule
from ferrule._signature.model import ArrayParam, Role, python_name

Batched = Callable[..., dict[ArrayParam, Any]]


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
    if rule.native is None:
        function = _plain(rule, keywords, rank, targets)
    else:
        function, summed = _native(rule, keywords, rank, targets)
        # A Sum adds up all members, which is wrong along an axis that its target has.
        axes = [axis for axis in axes if any(targets[p].shape[axis] != 1 for p in summed)]
    for axis in axes:
        function = _mapped(function, axis)
    found = function(*_spanning([jnp.asarray(x) for x in arrays], site.batch))
    return {param: _reduced(array, targets[param]) for param, array in found.items()}


def _spanning(arrays: Sequence[Any], batch: tuple[Any, ...]) -> list[Any]:
    """A rule must run for every member, also if it leaves out the argument that has an axis."""
    first, *rest = arrays
    shape = [
        first.shape[axis] if any(x.shape[axis] != 1 for x in arrays) else length
        for axis, length in enumerate(batch)
    ]
    return [jnp.broadcast_to(first, (*shape, *first.shape[len(batch) :])), *rest]


def _mapped(function: Batched, axis: int) -> Batched:
    def over_axis(*arrays: Any) -> dict[ArrayParam, Any]:
        in_axes = [None if x.shape[axis] == 1 else axis for x in arrays]
        params: list[ArrayParam] = []

        def member(*parts: Any) -> list[Any]:
            pairs = zip(parts, in_axes, strict=True)
            found = function(*(x if at is None else jnp.expand_dims(x, axis) for x, at in pairs))
            params.extend(found)
            return [x.squeeze(axis) for x in found.values()]

        results = jax.vmap(member, in_axes, axis)(*arrays)
        return dict(zip(params, results, strict=True))

    return over_axis


def _native(
    rule: Rule, keywords: dict[str, Any], rank: int, targets: Mapping[ArrayParam, Any]
) -> tuple[Batched, list[ArrayParam]]:
    """Also gives the targets whose change is a Sum."""
    assert rule.native
    pairs = list(zip(rule.native.results, parameters.returned(rule, list(targets)), strict=True))
    for result, param in pairs:
        for dim, length in zip(result.dims, targets[param].shape[rank:], strict=False):
            if isinstance(dim, str) and dim in rule.native.free_dims and rule.takes(dim):
                keywords[python_name(dim)] = length

    def function(*arrays: Any) -> dict[ArrayParam, Any]:
        given = _invoke(rule, arrays, keywords)
        found = {}
        for (result, param), array in zip(pairs, given, strict=True):
            array = jax.lax.expand_dims(array, range(rank)) if result.role is Role.SUM else array
            _check_shape(rule, param, array.shape[rank:], targets[param].shape[rank:])
            found[param] = array
        return found

    return function, [param for result, param in pairs if result.role is Role.SUM]


def _plain(
    rule: Rule, keywords: Mapping[str, Any], rank: int, targets: Mapping[ArrayParam, Any]
) -> Batched:
    def function(*arrays: Any) -> dict[ArrayParam, Any]:
        given = _invoke(rule, [jax.lax.squeeze(x, range(rank)) for x in arrays], keywords)
        if len(given) != len(targets):
            raise TypeError(
                f"{rule.label} returned {len(given)} arrays, but must return "
                f"({', '.join('d' + p.name for p in targets)}), with None for one that is zero"
            )
        found = {}
        for (param, aval), value in zip(targets.items(), given, strict=True):
            array = jnp.zeros(aval.shape[rank:], aval.dtype) if value is None else value
            _check_shape(rule, param, jnp.shape(array), aval.shape[rank:])
            found[param] = jax.lax.expand_dims(jnp.asarray(array), range(rank))
        return found

    return function


def _invoke(rule: Rule, arrays: Sequence[Any], keywords: Mapping[str, Any]) -> Sequence[Any]:
    given = rule.function(*arrays, **keywords)
    return given if isinstance(given, tuple | list) else [given]


def _check_shape(
    rule: Rule, param: ArrayParam, got: tuple[Any, ...], dims: tuple[Any, ...]
) -> None:
    if got != dims:
        raise ValueError(
            f"{rule.label} gave the shape {got} for one batch member's d{param.name}, but "
            f"{param.name} has {dims}; a rule is written for one member, as its op is"
        )


def _reduced(array: Any, aval: Any) -> Any:
    if jnp.iscomplexobj(array) and not jnp.issubdtype(aval.dtype, jnp.complexfloating):
        array = array.real
    axes = [axis for axis, length in enumerate(aval.shape) if length != array.shape[axis]]
    return array.sum(axes, keepdims=True) if axes else array
