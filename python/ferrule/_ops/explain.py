"""Says how a call and its gradient would run on the CPU."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax

from ferrule._build import jobs
from ferrule._derivatives.definition import FormDefinition
from ferrule._derivatives.derivative import Derivative
from ferrule._jax import compat, derivative_forms
from ferrule._jax.call import Call
from ferrule._jax.linear import of_some
from ferrule._jax.primitive import bind
from ferrule._native import hazards
from ferrule._native.compiled import Refused
from ferrule._native.definition import NativeDefinition
from ferrule._native.request import Sizes
from ferrule._signature.model import Kind


@dataclass(frozen=True, repr=False)
class Explanation:
    """Print it. `lanes` is the number of invocations or steps that run together, or 0."""

    vectorised: bool
    lanes: int
    _text: str
    gradient: "Explanation | None" = None

    def __repr__(self) -> str:
        return f"{self._text}\n{self.gradient}" if self.gradient else self._text


def explain(op: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Explanation:
    def is_array(value: Any) -> bool:
        leaves = jax.tree.leaves(value)
        return any(getattr(x, "shape", ()) or isinstance(x, jax.ShapeDtypeStruct) for x in leaves)

    def traced(arrays: dict[str, Any]) -> Any:
        given = [arrays.get(str(index), value) for index, value in enumerate(args)]
        return op(*given, **{name: arrays.get(name, value) for name, value in kwargs.items()})

    named = {**{str(index): value for index, value in enumerate(args)}, **kwargs}
    equation = _calls_of(traced, {key: v for key, v in named.items() if is_array(v)})[0]
    call: Call = equation.params["call"]
    if call.instance.signature.kind is not Kind.KERNEL:
        return Explanation(False, 0, f"{call.instance}: not a kernel, so its members run in turn")
    if call.on("cpu").instance.definition.bundle_version:
        raise TypeError(
            f"{call.name}: explain reads the op's source, which a bundle does not hold; "
            "load the source instead"
        )
    found = _describe(equation, str(call.instance), "built as it is written, with no lanes")
    gradient = _gradient_of(equation)
    return replace(
        found, gradient=gradient and _describe(gradient, "its gradient", "cannot be built")
    )


def _calls_of(function: Callable[..., Any], *args: Any) -> list[Any]:
    equations = compat.nested_equations(jax.make_jaxpr(function)(*args).eqns)
    return [each for each in equations if isinstance(each.params.get("call"), Call)]


def _shapes(equation: Any) -> list[jax.ShapeDtypeStruct]:
    return [jax.ShapeDtypeStruct(each.aval.shape, each.aval.dtype) for each in equation.invars]


def _gradient_of(equation: Any) -> Any:
    """The call that gives the gradient by every float argument, if there is one."""
    call: Call = equation.params["call"]
    inexact = [i for i, param in enumerate(call.operands) if param.is_inexact()]

    def floats(*operands: Any) -> list[Any]:
        results = bind(call, operands)
        return [x for x, p in zip(results, call.results, strict=True) if p.is_inexact()]

    def pull_back(*operands: Any) -> Any:
        results, back = jax.vjp(of_some(floats, operands, inexact), *(operands[i] for i in inexact))
        return back(results)

    last = _calls_of(pull_back, *_shapes(equation))[-1]
    definition = last.params["call"].instance.definition
    if not isinstance(definition, Derivative):
        return None
    expansion = partial(derivative_forms.expand, definition, last.params["call"], "cpu")
    return _calls_of(expansion, *_shapes(last))[0]


def _describe(equation: Any, subject: str, otherwise: str) -> Explanation:
    call: Call = equation.params["call"].on("cpu")
    instance = call.instance
    batch, tuning = call.tuned("cpu", [each.aval for each in (*equation.invars, *equation.outvars)])
    assert isinstance(instance.definition, NativeDefinition | FormDefinition)
    sizes = Sizes(math.prod(batch), call.named_sizes)
    try:
        output = instance.definition.translate(instance, "cpu", tuning, sizes)
    except Refused as refused:
        text = f"{subject}: {otherwise}, because {refused}"
        if isinstance(instance.definition, NativeDefinition):
            found = hazards.of(instance.definition.source, instance, "cpu")
            if found.alone:
                text += f"\n  it has one thread, as {found.alone}"
            elif found.in_turn:
                text += f"\n  each batch member has one thread, because {found.in_turn}"
        return Explanation(False, 0, text)
    text = jobs.unmirrored("\n  ".join(output.notes))
    return Explanation(output.lanes > 0, output.lanes, f"{subject}: {text}")
