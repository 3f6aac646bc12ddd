"""Keeps a `Sum` that adds into an array in place."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import mlir

from ferrule._jax.call import Call


def without_reshaped_sums(
    rule: Callable[..., Sequence[Any]],
    ctx: mlir.LoweringRuleContext,
    operands: Sequence[Any],
    call: Call,
) -> Sequence[Any]:
    """Applies `rule` with the batch axes that a started `Sum` adds over left out.

    XLA copies a buffer that is reshaped on its way into an aliased call. These reshapes cancel the
    ones that added the axes, and the runtime takes either form.
    """
    values, avals_in = list(operands), list(ctx.avals_in)
    avals_out: list[Any] = list(ctx.avals_out)
    kept = {form.name: form.kept for form in call.sums}
    full_shapes = {}
    for operand, result in call.aliases.items():
        axes, shape = kept.get(call.results[result].name), avals_out[result].shape
        if axes is None or all(axes) or not all(isinstance(length, int) for length in shape):
            continue
        leading = max((axis + 1 for axis, keep in enumerate(axes) if keep), default=0)
        short = shape[:leading] + shape[len(axes) :]
        full_shapes[result] = shape
        values[operand] = _reshape(values[operand], short)
        avals_in[operand] = avals_out[result] = jax.core.ShapedArray(short, avals_out[result].dtype)
    results = rule(ctx.replace(avals_in=avals_in, avals_out=avals_out), *values)
    return [
        _reshape(value, full_shapes[i]) if i in full_shapes else value
        for i, value in enumerate(results)
    ]


def _reshape(value: Any, shape: Sequence[int]) -> Any:
    element = mlir.ir.RankedTensorType(value.type).element_type
    tensor = mlir.ir.RankedTensorType.get(list(shape), element)
    return stablehlo.reshape(tensor, value)  # type: ignore[attr-defined]
