"""Keeps XLA:GPU from fusing a custom call with the slices and updates around it.

It would give the call a part of a larger array as its result, though the call reads that array,
and it ends the process on meeting an effect's token there. It fuses nothing across a barrier.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import mlir

from ferrule._jax import compat
from ferrule._versions import REMEDY_FOR_NEW_JAX

Rule = Callable[..., Sequence[Any]]

_foreign_targets: set[str] = set()


def between_barriers(rule: Rule) -> Rule:
    """`rule`, with a barrier on its operands and one on its results if it is lowered for CUDA."""

    def lower(ctx: mlir.LoweringRuleContext, *operands: Any, **params: Any) -> Sequence[Any]:
        if "cuda" not in (ctx.platforms or ctx.module_context.platforms):
            return rule(ctx, *operands, **params)
        return barrier(rule(ctx, *barrier(operands), **params))

    return lower


def protect_ffi_calls(target: str) -> None:
    """Puts the barriers around each `jax.ffi.ffi_call` of `target`."""
    _wrap_ffi_call()
    _foreign_targets.add(target)


def barrier(values: Sequence[Any]) -> list[Any]:
    arrays = {i: x for i, x in enumerate(values) if isinstance(x.type, mlir.ir.RankedTensorType)}
    if arrays:
        op = stablehlo.OptimizationBarrierOp([*arrays.values()])  # type: ignore[attr-defined]
        arrays = dict(zip(arrays, op.results, strict=True))
    return [arrays.get(i, value) for i, value in enumerate(values)]


@functools.cache
def _wrap_ffi_call() -> None:
    """A call of any other target is lowered as it was."""
    try:
        traced = jax.make_jaxpr(jax.ffi.ffi_call("trial", [], has_side_effect=True))()
        (call,) = (each for each in traced.eqns if each.params.get("target_name") == "trial")
        original = compat.common_lowering(call.primitive)
    except Exception as error:  # A private part of JAX may fail in any way.
        raise RuntimeError(
            f"register_callback: with JAX {jax.__version__}, Ferrule cannot keep the results of an "
            f"ffi_call apart from its inputs on a GPU; {REMEDY_FOR_NEW_JAX}"
        ) from error

    def lower(ctx: mlir.LoweringRuleContext, *operands: Any, **params: Any) -> Any:
        rule = between_barriers(original) if params["target_name"] in _foreign_targets else original
        return rule(ctx, *operands, **params)

    mlir.register_lowering(call.primitive, lower)
