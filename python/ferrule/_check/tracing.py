"""Turns a function into a jaxpr, and marks in it what lowering would lose."""

import functools
import inspect
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend import core
from jax.interpreters import mlir

from ferrule._check import own_ops
from ferrule._check.callbacks import Callbacks
from ferrule._check.calls import Site
from ferrule._check.rules import DERIVATIVE, VALUE, Rule, is_array, needs
from ferrule._check.values import is_inexact
from ferrule._jax import compat, legacy
from ferrule._jax.linear import of_some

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
_tap_p.def_abstract_eval(lambda *_, **params: ())
mlir.register_lowering(_tap_p, jax.ffi.ffi_lowering(TAP))


def trace(fn: Callable[..., Any], args: Sequence[Any]) -> tuple[Any, list[Any]]:
    """The closed jaxpr and its arguments.

    Arrays are traced. Python floats are too if `fn` allows, so that their derivatives are checked.
    """
    leaves, tree = jax.tree.flatten(tuple(args))

    def flat(*values: Any) -> list[Any]:
        return jax.tree.leaves(fn(*jax.tree.unflatten(tree, values)))

    arrays = (jax.Array, np.ndarray)
    scalars = (float, complex, np.generic)
    # A function may need a number as an attribute or a shape, or else as an array.
    choices = [(*arrays, *scalars), arrays, (*arrays, *scalars, int)]
    errors = []
    for types in choices if any(isinstance(leaf, (*scalars, int)) for leaf in leaves) else [arrays]:
        places = [i for i, leaf in enumerate(leaves) if isinstance(leaf, types)]
        values = [leaves[i] for i in places]
        try:
            return jax.make_jaxpr(of_some(flat, leaves, places))(*values), values
        except Exception as error:
            errors.append(error)
    raise errors[len(errors) // 2]


@functools.cache
def _jax_primitives(modules_loaded: int) -> frozenset[Any]:
    modules = (module for name, module in list(sys.modules.items()) if name.startswith("jax."))
    values = (value for module in modules for value in list(vars(module).values()))
    return frozenset(value for value in values if issubclass(type(value), core.Primitive))


def _is_foreign(eqn: Any) -> bool:
    known = eqn.primitive in _jax_primitives(len(sys.modules))
    return not known or eqn.primitive.name == "call_hi_primitive"  # which stands for a user's class


def may_call_out(eqns: Iterable[Any]) -> bool:
    """Whether the equations may call a handler that is not jaxlib's."""
    nested = compat.nested_equations(eqns)
    return any(eqn.primitive.name == "ffi_call" or _is_foreign(eqn) for eqn in nested)


def _is_under(transform: str, eqn: Any) -> bool:
    return f"{transform}(" in str(eqn.source_info.name_stack)


def has_applied_rules(jaxpr: Any) -> bool:
    """Whether calls come of a derivative, which leaves no trace of the rules that gave them."""
    return may_call_out(eqn for eqn in compat.nested_equations(jaxpr.eqns) if _is_under("jvp", eqn))


def undifferentiated(fn: Callable[..., Any]) -> Any:
    """`f` for `jax.grad(f)` and its kin, which only their docstrings tell from other wrappers."""
    pattern = re.compile("(Gradient|Value and gradient|Jacobian) of ")
    return inspect.unwrap(fn, stop=lambda each: not pattern.match(each.__doc__ or ""))


def _has_own_derivative(eqn: Any) -> bool:
    if eqn.primitive.name == "linear_call":
        return may_call_out([eqn])
    if eqn.primitive.name not in _RULES:
        return _is_foreign(eqn)
    inner = eqn.params["call_jaxpr"].jaxpr
    is_trusted = re.search("/jax/_src/|/ferrule/_ops/", inner.debug_info.func_src_info)
    return may_call_out(inner.eqns) or not is_trusted


def mark(jaxpr: Any, callbacks: Callbacks, find_rules: bool) -> tuple[Any, list[Site], list[Rule]]:
    """A copy in which each `ffi_call` names a note on it, and a tap comes before each rule."""
    notes: list[Site] = []
    rules: list[Rule] = []

    def in_param(value: Any, *context: Any) -> Any:
        if isinstance(value, core.Jaxpr):
            return in_jaxpr(value, *context)
        if isinstance(value, core.ClosedJaxpr):
            return value.replace(jaxpr=in_jaxpr(value.jaxpr, *context))
        if type(value) in (tuple, list):
            return type(value)(in_param(item, *context) for item in value)
        return value

    def in_jaxpr(jaxpr: Any, wanted: list[int], maps: tuple[Any, ...], under: set[str]) -> Any:
        eqns = []
        for eqn, levels in zip(jaxpr.eqns, needs(jaxpr, wanted), strict=True):
            name = eqn.primitive.name
            inside = under | {each for each in ("vmap", "jvp") if _is_under(each, eqn)}
            found = []
            if "rule" not in under and _has_own_derivative(eqn):
                inside.add("rule")
                floats = sum(is_array(v) and is_inexact(v.aval.dtype) for v in eqn.outvars)
                # In a derivative, a saved result is used like any other.
                if "jvp" not in inside or floats == 1:
                    found.append(Rule(eqn, maps, _results(eqn, levels, DERIVATIVE), False))
            if name == "custom_vmap_call" or (_is_foreign(eqn) and not own_ops.batches_itself(eqn)):
                found.append(Rule(eqn, maps, _results(eqn, levels, VALUE), True))
            for rule in (each for each in found if find_rules and each.results):
                if all(map(is_array, eqn.invars)):
                    tap = eqn.replace(primitive=_tap_p, params={TAP: len(rules)}, outvars=[])
                    eqns.append(tap.replace(effects=frozenset()))
                rules.append(rule)
            context = (levels, (*maps, eqn) if name == "shard_map" else maps, inside)
            params = {key: in_param(value, *context) for key, value in eqn.params.items()}
            if name == "ffi_call":
                version, opaque = params["custom_call_api_version"], params["legacy_backend_config"]
                own = (*params["attributes"], *legacy.attributes(version, opaque).items())
                params["attributes"] = (*own, (NOTE, len(notes)))
                params |= {"custom_call_api_version": legacy.TYPED, "legacy_backend_config": None}
                mapping = {"vmap_method": params["vmap_method"], "under_vmap": "vmap" in inside}
                notes.append(Site("", params["target_name"], None, True, **mapping))
            elif name in ("pure_callback", "io_callback"):
                params["callback"] = callbacks.wrap(params["callback"], name)
            elif name == "custom_partitioning":
                # XLA would lower this itself, out of sight. On whole arrays it means the same.
                eqn, params = eqn.replace(primitive=opaque_p), {"body": params["call"]}
            eqns.append(eqn.replace(params=params))
        return jaxpr.replace(eqns=eqns)

    return in_jaxpr(jaxpr, [], (), set()), notes, rules


def _results(eqn: Any, levels: list[int], least: int) -> list[int]:
    arrays = (j for j, var in enumerate(eqn.outvars) if is_array(var) and var.aval.size)
    return [j for j in arrays if levels[j] >= least]
