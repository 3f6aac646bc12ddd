"""The JVP and transpose rules of the primitive. Those of kernels hold to any order."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
from jax.interpreters import ad

from ferrule._derivatives.derivative import Derivative, Terms, derivative
from ferrule._jax import derivative_forms
from ferrule._jax.call import Call, Kept
from ferrule._jax.derivative_forms import Arrays, Operands, fit, split
from ferrule._jax.primitive import bind, call_p
from ferrule._native import reading
from ferrule._native.definition import NativeDefinition
from ferrule._programs.instance import Instance
from ferrule._signature.model import Kind, python_name

# Each order doubles the size of a number, and more than doubles the time of a build.
_MAX_ORDER = 4

Outputs = Mapping[str, Kept]


def is_zero(tangent: Any) -> bool:
    return type(tangent) is ad.Zero or jax.typeof(tangent).dtype == jax.dtypes.float0


def _apply(primal: Instance, like: Call, operands: Operands, outputs: Outputs) -> dict[str, Any]:
    """Binds a derivative. `outputs` names its results, each with the batch axes that it keeps."""
    directions, x64 = tuple(map(tuple, operands.directions)), bool(jax.enable_x64.value)
    if operands.cotangents:
        terms = Terms(directions, tuple(operands.cotangents), tuple(outputs), x64, operands.later)
    else:
        terms = Terms(directions, tuple(outputs), None, x64)
    if terms.order > _MAX_ORDER:
        raise TypeError(
            f"{primal.signature.name}: derivatives are built up to order {_MAX_ORDER}; for more, "
            "write its derivative as a kernel, and attach it with op.with_derivatives(jvp=...)"
        )
    kept = tuple(outputs.values())
    call = Call(derivative(primal, terms), like.statics, like.sizes, like.batch_rank, kept)
    flat = [array for group in operands.groups for array in group.values()]
    return dict(zip(outputs, bind(call, flat), strict=True))


def _moving(tangents: Arrays) -> dict[str, Any]:
    return {name: tangent for name, tangent in tangents.items() if not is_zero(tangent)}


def _total(terms: Sequence[Any], result: Any) -> Any:
    fitted = [fit(term, result.shape) for term in terms]
    return sum(fitted[1:], fitted[0]) if fitted else ad.Zero(jax.typeof(result).to_tangent_aval())


def _after(result: Any, array: Any) -> Any:
    """`array`, for which XLA must first run the call that gives `result`."""
    return jnp.where(jnp.any(result) | jax.lax.optimization_barrier(True), array, 0)


def _jvp(primals: Sequence[Any], tangents: Sequence[Any], *, call: Call) -> Any:
    """The results and their tangents. A tangent may be an `ad.Zero`, here and there."""
    primal, definition = call.instance, call.instance.definition
    if isinstance(definition, Derivative):
        return _derivative_jvp(definition, call, primals, tangents)
    results = bind(replace(call, differentiated=call.is_effect), primals)
    count, names = len(primal.signature.arguments), [p.name for p in call.operands]
    arguments = dict(zip(names[:count], primals, strict=False))
    moving = _moving(dict(zip(names[:count], tangents, strict=False)))
    starts = _moving(dict(zip(names[count:], tangents[count:], strict=True)))
    inexact = {p.name: k for p, k in zip(call.results, call.kept, strict=True) if p.is_inexact()}
    found: dict[str, Any] = {}
    if definition.signature.kind is not Kind.KERNEL and inexact and (moving or starts):
        raise TypeError(
            f"{call.name}: has no derivative with respect to {python_name([*moving, *starts][0])}, "
            "as only a FERRULE_KERNEL is differentiated as written; give it a rule with "
            "op.with_derivatives(jvp=..., vjp=...) or jax.custom_vjp, or keep the derivative away "
            "from it with jax.lax.stop_gradient"
        )
    if moving and inexact:
        if isinstance(definition, NativeDefinition) and reading.prints(definition.source, primal):
            arguments[min(moving)] = _after(results[0], arguments[min(moving)])
        found = _apply(primal, call, Operands(arguments, (moving,), {}), inexact)
    return results, [
        _total([part[p.name] for part in (found, starts) if p.name in part], result)
        for p, result in zip(call.results, results, strict=True)
    ]


def _derivative_jvp(
    definition: Derivative, call: Call, primals: Sequence[Any], tangents: Sequence[Any]
) -> tuple[list[Any], list[Any]]:
    """The product rule: one order more for the arguments, and linear in every other group."""
    results, at = bind(call, primals), split(definition, primals)
    variants = []
    for group, change in zip(at.groups, split(definition, tangents).groups, strict=True):
        if (moving := _moving(change)) and group is at.arguments:
            variants.append(replace(at, directions=(*at.directions, moving), later=at.later + 1))
        elif moving:
            *directions, cotangents = (moving if g is group else g for g in at.groups[1:])
            variants.append(replace(at, directions=tuple(directions), cotangents=cotangents))
    outputs = derivative_forms.kept_by_output(definition, call)
    parts = [_apply(definition.primal, call, each, outputs) for each in variants]
    return results, [
        _total([part[name] for part in parts], result)
        for name, result in zip(outputs, results, strict=True)
    ]


def _not_linear(call: Call) -> TypeError:
    return TypeError(
        f"{call.name}: is not known to be linear, so it cannot be transposed; say that it is "
        "with op.with_transpose(...), or use jax.vjp"
    )


def _transpose(cotangents: Sequence[Any], *operands: Any, call: Call) -> list[Any]:
    """A cotangent for each operand that is an `ad.UndefinedPrimal`, and None for the others."""
    if not isinstance(definition := call.instance.definition, Derivative):
        raise _not_linear(call)
    primal, terms, at = definition.primal, definition.terms, split(definition, operands)
    given = _moving(dict(zip(terms.outputs, cotangents, strict=True)))
    linear = [g for g in at.groups if any(map(ad.is_undefined_primal, g.values()))]
    if len(linear) > 1 or linear[0] is at.arguments:
        raise _not_linear(call)
    if not given:
        return [None] * len(operands)
    group = linear[0]
    shapes = {name: x.aval.shape for name, x in group.items() if ad.is_undefined_primal(x)}
    # What is given takes the place of the outputs, and the new outputs take that of the group.
    places = [*at.directions, at.cotangents or given]
    if at.cotangents:
        places.insert(len(at.directions) - at.later, given)
    number = next(i for i, each in enumerate(places) if each is group)
    places[number] = {}
    directions = tuple(each for each in places[:-1] if each)
    swapped = Operands(at.arguments, directions, places[-1], len(directions) - number)
    rank = call.batch_rank
    outputs = {name: tuple(n != 1 for n in shape[:rank]) for name, shape in shapes.items()}
    found = _apply(primal, call, swapped, outputs)
    return [
        fit(found[name], shapes[name]) if each is group and name in shapes else None
        for each in at.groups
        for name in each
    ]


ad.primitive_jvps[call_p] = _jvp
ad.primitive_transposes[call_p] = _transpose
