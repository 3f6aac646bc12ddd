"""Turns a function into a jaxpr, and marks in it what lowering would lose."""

import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.extend import core
from jax.interpreters import mlir

from ferrule._check import own_ops
from ferrule._check.callbacks import Callbacks

PROXY_TARGET = "ferrule_check_proxy"
NOTE, TAP = "ferrule_check_note", "ferrule_check_tap"
_RULES = ("custom_jvp_call", "custom_vjp_call")

# Lowers a function as it is. JAX removes dead code first, but cannot see into this.
opaque_p = core.Primitive("ferrule_check_opaque")
opaque_p.multiple_results = True
opaque_p.def_effectful_abstract_eval(lambda *_, body: (body.out_avals, body.effects))
mlir.register_lowering(
    opaque_p, lambda ctx, *args, body: mlir.lower_fun(core.jaxpr_as_fun(body))(ctx, *args)
)


# Hands its operands to the checker.
_tap_p = core.Primitive(TAP)
_tap_p.multiple_results = True
_tap_p.def_abstract_eval(lambda *_, index: ())
mlir.register_lowering(
    _tap_p,
    lambda ctx, *args, index: jax.ffi.ffi_lowering(TAP)(ctx, *args, **{TAP: np.int64(index)}),
)


@dataclass(frozen=True)
class Note:
    """What a jaxpr says of an `ffi_call`."""

    target: str
    vmap_method: str | None
    under_vmap: bool


@dataclass(frozen=True)
class Rule:
    """An equation that brings a derivative or batching rule of its own."""

    eqn: Any
    maps: tuple[Any, ...]  # the shard_map equations around it
    derivatives: bool
    batching: bool


def trace(fn: Callable[..., Any], args: Sequence[Any]) -> tuple[Any, list[Any]]:
    """The closed jaxpr and its arguments.

    Arrays are traced. Python floats are too if `fn` allows, so that their derivatives are checked.
    """
    leaves, tree = jax.tree.flatten(tuple(args))

    def attempt(traced_types: tuple[type, ...]) -> tuple[Any, list[Any]]:
        places = [i for i, leaf in enumerate(leaves) if isinstance(leaf, traced_types)]

        def flat(*values: Any) -> list[Any]:
            merged = dict(enumerate(leaves)) | dict(zip(places, values, strict=True))
            return jax.tree.leaves(fn(*jax.tree.unflatten(tree, merged.values())))

        values = [leaves[i] for i in places]
        return jax.make_jaxpr(flat)(*values), values

    arrays = (jax.Array, np.ndarray)
    scalars = (float, complex, np.generic)
    # A function may need a number as an attribute or a shape, or else as an array.
    choices = [(*arrays, *scalars), arrays, (*arrays, *scalars, int)]
    errors = []
    for types in choices if any(isinstance(leaf, (*scalars, int)) for leaf in leaves) else [arrays]:
        try:
            return attempt(types)
        except Exception as error:
            errors.append(error)
    raise errors[len(errors) // 2]


@functools.cache
def _jax_primitives(modules_loaded: int) -> frozenset[Any]:
    modules = (module for name, module in list(sys.modules.items()) if name.startswith("jax."))
    values = (value for module in modules for value in list(vars(module).values()))
    return frozenset(value for value in values if issubclass(type(value), core.Primitive))


def _is_foreign(eqn: Any) -> bool:
    return eqn.primitive not in _jax_primitives(len(sys.modules)) and eqn.primitive is not _tap_p


def _equations(jaxpr: Any) -> Iterator[Any]:
    for eqn in jaxpr.eqns:
        yield eqn
        for inner in core.jaxprs_in_params(eqn.params):
            yield from _equations(inner)


def may_call_out(jaxpr: Any) -> bool:
    """Whether the jaxpr may call a handler that is not jaxlib's."""
    return any(e.primitive.name == "ffi_call" or _is_foreign(e) for e in _equations(jaxpr))


def _has_own_derivative(eqn: Any) -> bool:
    if eqn.primitive.name == "linear_call":
        return any(map(may_call_out, core.jaxprs_in_params(eqn.params)))
    if eqn.primitive.name not in _RULES:
        return _is_foreign(eqn)
    inner = eqn.params["call_jaxpr"].jaxpr
    return may_call_out(inner) or "/jax/_src/" not in inner.debug_info.func_src_info


def mark(jaxpr: Any, callbacks: Callbacks, find_rules: bool) -> tuple[Any, list[Note], list[Rule]]:
    """A copy in which each `ffi_call` names its note, and a tap comes before each rule."""
    notes: list[Note] = []
    rules: list[Rule] = []

    def in_param(value: Any, *context: Any) -> Any:
        if isinstance(value, core.Jaxpr):
            return in_jaxpr(value, *context)
        if isinstance(value, core.ClosedJaxpr):
            return value.replace(jaxpr=in_jaxpr(value.jaxpr, *context))
        if type(value) in (tuple, list):
            return type(value)(in_param(item, *context) for item in value)
        return value

    def in_jaxpr(jaxpr: Any, maps: tuple[Any, ...], under_vmap: bool, under_rule: bool) -> Any:
        eqns = []
        for eqn in jaxpr.eqns:
            name = eqn.primitive.name
            mapped = under_vmap or "vmap(" in str(eqn.source_info.name_stack)
            derivatives = not under_rule and _has_own_derivative(eqn)
            batching = name == "custom_vmap_call" or (
                _is_foreign(eqn) and not own_ops.batches_itself(eqn)
            )
            if find_rules and (derivatives or batching) and all(map(_is_array, eqn.invars)):
                index = {"index": len(rules)}
                rules.append(Rule(eqn, maps, derivatives, batching))
                tap = eqn.replace(primitive=_tap_p, params=index, outvars=[], effects=frozenset())
                eqns.append(tap)
            inner_maps = (*maps, eqn) if name == "shard_map" else maps
            context = (inner_maps, mapped, under_rule or derivatives)
            params = {key: in_param(value, *context) for key, value in eqn.params.items()}
            if name == "ffi_call" and params["custom_call_api_version"] >= 4:
                params["attributes"] = (*params["attributes"], (NOTE, len(notes)))
                notes.append(Note(params["target_name"], params["vmap_method"], mapped))
            elif name in ("pure_callback", "io_callback"):
                params["callback"] = callbacks.wrap(params["callback"], name)
            elif name == "custom_partitioning":
                # XLA would lower this itself, out of sight. On whole arrays it means the same.
                eqn, params = eqn.replace(primitive=opaque_p), {"body": params["call"]}
            eqns.append(eqn.replace(params=params))
        return jaxpr.replace(eqns=eqns)

    return in_jaxpr(jaxpr, (), False, False), notes, rules


def _is_array(atom: Any) -> bool:
    return type(atom.aval) is jax.core.ShapedArray
