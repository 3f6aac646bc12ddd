"""Says how a call would be vectorised on the CPU, and if it would not, why."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
from jax.extend import core

from ferrule._jax.call import Call
from ferrule._lanes import plan as plans
from ferrule._native import by_lanes, remarks
from ferrule._native.definition import NativeDefinition
from ferrule._programs import tuning as tunings
from ferrule._signature.model import Kind


@dataclass(frozen=True, repr=False)
class Explanation:
    """Print it. `lanes` is the number of invocations that run together by lanes, or 0."""

    vectorised: bool
    lanes: int
    _text: str

    def __repr__(self) -> str:
        return self._text


def explain(op: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Explanation:
    def is_array(value: Any) -> bool:
        return bool(getattr(value, "shape", ())) or isinstance(value, jax.ShapeDtypeStruct)

    def traced(arrays: dict[str, Any]) -> Any:
        given = [arrays.get(str(index), value) for index, value in enumerate(args)]
        return op(*given, **{name: arrays.get(name, value) for name, value in kwargs.items()})

    named = {**{str(index): value for index, value in enumerate(args)}, **kwargs}
    jaxpr = jax.make_jaxpr(traced)({key: v for key, v in named.items() if is_array(v)}).jaxpr
    equation = next(_calls(jaxpr))
    call: Call = equation.params["call"].on("cpu")
    batches = {
        param.name: variable.aval.shape[: call.batch_rank]
        for param, variable in zip(
            (*call.operands, *call.results), (*equation.invars, *equation.outvars), strict=True
        )
    }
    return _describe(call, call.batch_shape(list(batches.values())), batches)


def _calls(jaxpr: core.Jaxpr) -> Iterator[Any]:
    for equation in jaxpr.eqns:
        if isinstance(equation.params.get("call"), Call):
            yield equation
        for inner in core.jaxprs_in_params(equation.params):
            yield from _calls(inner)


def _describe(call: Call, batch: Sequence[int], batches: Mapping[str, Any]) -> Explanation:
    instance, signature = call.instance, call.instance.signature
    definition = instance.definition
    if signature.kind is not Kind.KERNEL:
        return Explanation(False, 0, f"{instance}: not a kernel, so its members run in turn")
    if not isinstance(definition, NativeDefinition):
        raise TypeError(
            f"{call.name}: explain reads the op's source, which a bundle does not hold; "
            "load the source instead"
        )
    tuning = tunings.choose(signature, call.named_sizes, batch, batches)
    library, plan = by_lanes.build(definition.source, instance, tuning)
    reason = plan.reason or plans.exact(definition.source, instance, tuning).reason
    refusal = plans.refusal(plan, signature, call.named_sizes, batch) if library else reason
    if library and not refusal:
        what = "points along the last axis of its Index" if signature.grid else "batch members"
        what = what if plan.grain > 1 else "steps of its Team's loops"
        text = f"{instance}: vectorised by lanes, {plan.gang} {what} at a time, because {reason}"
        if staged := ", ".join(signature.arrays[slot].name for slot in plan.staged):
            text += f"\n  staged, with the rows of a gang side by side: {staged}"
        return Explanation(True, plan.gang, text)
    loops = remarks.remarks(definition.plain_job(instance.arguments, tuning), signature.has_team)
    vectorised = any(loop.vectorised for loop in loops)
    lines = [
        f"{instance}: {'vectorised by the compiler' if vectorised else 'not vectorised'}",
        f"not by lanes, because {refusal}",
        *map(str, loops),
    ]
    return Explanation(vectorised, 0, "\n  ".join(lines))
