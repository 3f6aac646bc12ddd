"""What `with_derivatives` and `with_transpose` do to the calls of an op."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from ferrule._jax import primitive
from ferrule._jax.call import Call
from ferrule._jax.sharding import types
from ferrule._rules import parameters
from ferrule._rules.calling import Site
from ferrule._rules.parameters import Rule, Source, sources
from ferrule._rules.wrapping import Bind, Bound, differentiable, linear_call
from ferrule._signature.dims import spell_dims
from ferrule._signature.model import ArrayParam, Generic, Kind, Signature, python_name

Chosen = Callable[[ArrayParam], bool]

# How many type parameters are tried as integers, when checking a rule before any call.
_MAX_GUESSED_TYPES = 4


@dataclass(frozen=True)
class Derivatives:
    jvp: Any
    vjp: Any

    def bound(self, op: Signature, is_inexact: Chosen) -> tuple[Bound | None, Bound | None]:
        if self.jvp is None and self.vjp is None:
            raise TypeError(f"{op.name}: with_derivatives needs a rule as jvp=, as vjp=, or both")
        arguments, results = (list(filter(is_inexact, ps)) for ps in (op.arguments, op.results))

        def bound(role: str, function: Any, ins: Any, outs: Any) -> Bound | None:
            if function is None:
                return None
            values, changes = sources(op.arguments, "argument"), sources(ins, "linear")
            orders = [values + changes, values + sources(op.results, "result") + changes]
            return _bind(op, parameters.read(op, role, function), orders, outs, every=role == "vjp")

        jvp = bound("jvp", self.jvp, arguments, results)
        if jvp and jvp.rule.native and jvp.rule.native.kind is Kind.EFFECT:
            raise TypeError(f"{jvp.rule.label} is an effect, which only a vjp rule can be")
        return jvp, bound("vjp", self.vjp, results, arguments)

    def bind(self, inner: Bind, site: Site, call: Call, operands: Sequence[Any]) -> list[Any]:
        rules = partial(self.bound, is_inexact=ArrayParam.is_inexact)
        return differentiable(inner, site, rules, call, operands)


@dataclass(frozen=True)
class Transpose:
    rule: Any
    linear: tuple[str, ...] | None

    def bound(self, op: Signature, is_inexact: Chosen) -> Bound:
        for result in itertools.filterfalse(is_inexact, op.results):
            raise TypeError(
                f"{op.name}: is not linear, as its result {result.name} is {result.element}; "
                "use with_derivatives"
            )
        rule = parameters.read(op, "transpose", self.rule)
        linear = self._linear(op, rule, list(filter(is_inexact, op.arguments)))
        fixed = [p for p in op.arguments if p not in linear]
        order = sources(op.results, "linear") + sources(fixed, "argument")
        return _bind(op, rule, [order], linear, every=True)

    def _linear(self, op: Signature, rule: Rule, inexact: list[ArrayParam]) -> list[ArrayParam]:
        named = {python_name(p.name): p for p in inexact}
        if self.linear is not None:
            if not self.linear or not named.keys() >= set(self.linear):
                raise TypeError(
                    f"{op.name}: linear must name some of the float or complex arguments "
                    f"({', '.join(named)}), got {self.linear}"
                )
            return [p for name, p in named.items() if name in self.linear]
        taken = rule.positional or ()
        if len(inexact) == 1 or len(taken) == len(op.results):
            return inexact
        own = {python_name(p.name) for p in op.arguments}
        absent = [p for name, p in named.items() if name not in taken]
        if absent and sum(name not in own for name in taken) == len(op.results):
            return absent
        raise TypeError(
            f"{rule.label} does not show in which of {', '.join(named)} the op is linear; "
            f"say so, as in with_transpose(rule, linear={next(iter(named))!r})"
        )

    def bind(self, inner: Bind, site: Site, call: Call, operands: Sequence[Any]) -> list[Any]:
        if not all(p.is_inexact() for p in call.results):
            return inner(call, operands)
        bound = self.bound(call.instance.signature, ArrayParam.is_inexact)
        # An effect cannot run on tangents, so its derivative has only the rule to go by.
        if call.is_effect:
            inner = partial(differentiable, inner, site, lambda _: (None, bound))
        return linear_call(inner, site, bound, call, operands)


Attachment = Derivatives | Transpose


def bind_with(
    attachments: Sequence[Attachment], site: Site, call: Call, operands: Sequence[Any]
) -> list[Any]:
    """As `primitive.bind`. A later attachment goes around the earlier ones."""
    bind: Bind = primitive.bind
    for attachment in attachments:
        bind = partial(attachment.bind, bind, site)
    return types.restore(call, operands, bind(call, types.align(call, operands)))


def check(attachment: Attachment, op: Signature) -> None:
    """Raises `TypeError` unless the rules fit the op for some choice of its types."""
    names = op.types[:_MAX_GUESSED_TYPES]
    errors = []
    for count in range(len(names) + 1):
        for integers in itertools.combinations(names, count):

            def is_inexact(param: ArrayParam, integers: Sequence[str] = integers) -> bool:
                if isinstance(param.element, Generic):
                    return param.element.complex or param.element.name not in integers
                return param.is_inexact()

            try:
                if not any(map(is_inexact, op.arguments)) or not any(map(is_inexact, op.results)):
                    raise TypeError(
                        f"{op.name}: has nothing to differentiate: that takes an argument and a "
                        "result of a float or complex type"
                    )
                attachment.bound(op, is_inexact)
                return
            except TypeError as error:
                errors.append(error)
    raise errors[0]


def _bind(
    op: Signature, rule: Rule, orders: list[list[Source]], outs: list[ArrayParam], every: bool
) -> Bound:
    taken = parameters.given(rule, orders, every=every)
    parameters.check_keywords(op, rule)
    if rule.native:
        own = [p for p in rule.native.arguments if python_name(p.name) in (rule.positional or ())]
        theirs = (*parameters.returned(rule, outs), *(source.param for source in taken))
        for array, param in zip((*rule.native.results, *own), theirs, strict=True):
            if len(array.dims) != len(param.dims):  # A dim would pass for a batch axis.
                raise TypeError(
                    f'{rule.label} has the dims "{spell_dims(array.dims)}" for {array.name}, which '
                    f'stands for {param.name} with the dims "{spell_dims(param.dims)}"; give both '
                    "the same number of dims, or wrap the rule in a function"
                )
    return Bound(rule, taken, outs)
