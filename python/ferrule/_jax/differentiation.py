"""The primitive's JVP and transpose rules, which each class of definition may refine.

Register a refinement with `jvp.register(SomeDefinition)` or `transpose.register(SomeDefinition)`.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import singledispatch
from typing import Any

import jax
from jax.interpreters import ad

from ferrule._jax.call import Call
from ferrule._jax.primitive import bind, call_p
from ferrule._programs.instance import Definition
from ferrule._signature.model import python_name

REMEDY = (
    "give it a rule with op.with_derivatives(jvp=..., vjp=...) or jax.custom_vjp, "
    "or keep the derivative away from it with jax.lax.stop_gradient"
)


def is_zero(tangent: Any) -> bool:
    return type(tangent) is ad.Zero or tangent.dtype == jax.dtypes.float0


def zero_tangent(primal: Any) -> ad.Zero:
    return ad.Zero(jax.typeof(primal).to_tangent_aval())


@singledispatch
def jvp(
    definition: Definition, call: Call, primals: Sequence[Any], tangents: Sequence[Any]
) -> tuple[list[Any], list[Any]]:
    """The results and their tangents. A tangent may be an `ad.Zero`, here and there."""
    results = bind(call, primals)
    moving = [p.name for p, t in zip(call.operands, tangents, strict=True) if not is_zero(t)]
    if moving and any(jax.numpy.issubdtype(x.dtype, jax.numpy.inexact) for x in results):
        raise TypeError(
            f"{call.name}: has no derivative with respect to {python_name(moving[0])}, as only "
            f"a FERRULE_KERNEL is differentiated as written; {REMEDY}"
        )
    return results, [zero_tangent(result) for result in results]


@singledispatch
def transpose(
    definition: Definition, call: Call, cotangents: Sequence[Any], operands: Sequence[Any]
) -> list[Any]:
    """A cotangent for each operand that is an `ad.UndefinedPrimal`, and None for the others."""
    raise TypeError(
        f"{call.name}: is not known to be linear, so it cannot be transposed; say that it is "
        "with op.with_transpose(...), or use jax.vjp"
    )


def _jvp(primals: Sequence[Any], tangents: Sequence[Any], *, call: Call) -> Any:
    if call.is_effect:
        call = replace(call, differentiated=True)
    return jvp(call.instance.definition, call, primals, tangents)


def _transpose(cotangents: Sequence[Any], *operands: Any, call: Call) -> Any:
    return transpose(call.instance.definition, call, cotangents, operands)


ad.primitive_jvps[call_p] = _jvp
ad.primitive_transposes[call_p] = _transpose
