"""Reads a rule's parameters, and decides what each of them is given."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ferrule._signature.model import ArrayParam, Signature, python_name

_Parameter = inspect.Parameter


@dataclass(frozen=True)
class Rule:
    label: str  # Leads a message: "kepler: the vjp rule kepler_back".
    function: Callable[..., Any]
    native: Signature | None  # If it is an op.
    positional: tuple[str, ...] | None  # None if it takes any number.
    keywords: frozenset[str] | None  # None if it takes any.
    required: frozenset[str]
    preset: frozenset[str]  # By `functools.partial`.

    def takes(self, keyword: str) -> bool:
        return keyword not in self.preset and (self.keywords is None or keyword in self.keywords)


@dataclass(frozen=True)
class Source:
    """What a positional parameter is given: an array of the op, or the change of one."""

    param: ArrayParam
    kind: str  # "argument", "result" or "linear".


@functools.singledispatch
def declaration_of(function: object) -> Signature | None:
    """The signature of an op. `Op`, which stands above this package, registers itself here."""
    return None


def keyword_names(signature: Signature) -> set[str]:
    """All that an op can pass on to a rule by keyword."""
    names = (p.name for p in (*signature.statics, *signature.template))
    return {python_name(name) for name in (*names, *signature.dim_names)}


def read(op: Signature, role: str, function: Any) -> Rule:
    if not callable(function):
        raise TypeError(
            f"{op.name}: the {role} rule must be an op or a function, got {type(function).__name__}"
        )
    bare: Any = function
    preset: set[str] = set()
    while isinstance(bare, functools.partial):
        preset.update(bare.keywords)
        bare = bare.func
    label = f"{op.name}: the {role} rule {getattr(bare, '__name__', type(bare).__name__)}"
    native = declaration_of(bare)
    try:
        params = list(inspect.signature(function).parameters.values())
    except ValueError:
        params = [_Parameter("arrays", _Parameter.VAR_POSITIONAL)]
    passed_on = keyword_names(op)
    arrays = {python_name(p.name) for p in op.arrays}
    positional = [
        p.name
        for p in params
        if p.kind <= p.POSITIONAL_OR_KEYWORD
        and (p.name in arrays or (p.default is p.empty and p.name not in passed_on))
    ]
    named = [p for p in params if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    named = [p for p in named if p.name not in positional]
    kinds = {p.kind for p in params}
    starts = {python_name(p.name) for p in native.results} if native else set()
    return Rule(
        label,
        function,
        native,
        None if _Parameter.VAR_POSITIONAL in kinds else tuple(positional),
        None if _Parameter.VAR_KEYWORD in kinds else frozenset(p.name for p in named) - starts,
        frozenset(p.name for p in named if p.default is p.empty),
        frozenset(preset),
    )


def check_keywords(op: Signature, rule: Rule) -> None:
    shown = {dim for p in rule.native.results for dim in p.dims} if rule.native else set()
    known = keyword_names(op) | {python_name(dim) for dim in shown if isinstance(dim, str)}
    for name in sorted(rule.required - known):
        raise TypeError(
            f"{rule.label} needs the keyword {name}, but {op.name} has no static value or dim of "
            f"that name; rename it, or bind it with functools.partial"
        )


def change_of(name: str, params: Sequence[ArrayParam]) -> ArrayParam | None:
    """The array whose tangent or cotangent `name` stands for, in any of the usual spellings."""
    for param in params:
        x = param.name
        before = [start + x for start in ("d", "d_", "g", "g_", "grad_", "ct_", "t_", "tan_")]
        after = [f"{x}_{end}" for end in ("dot", "bar", "grad", "ct", "tangent", "cotangent")]
        if name in (*before, *after):
            return param
    return None


def match(names: Sequence[str], params: Sequence[ArrayParam]) -> list[ArrayParam] | None:
    """The array of each name: by spelling where all are told apart by it, else in order."""
    spelled = [found for name in names if (found := change_of(name, params))]
    if len(set(spelled)) == len(names):
        return spelled
    is_in_order = all(
        change_of(n, params) in (None, p) for n, p in zip(names, params, strict=False)
    )
    return list(params) if is_in_order and len(names) == len(params) else None


def sources(params: Sequence[ArrayParam], kind: str) -> list[Source]:
    return [Source(p, kind) for p in params]


def _by_name(
    names: Sequence[str], values: Mapping[str, Source], linear: Sequence[ArrayParam], every: bool
) -> list[Source] | None:
    others = [name for name in names if name not in values]
    changes = match(others, linear) if others else None
    if changes is None or (every and len(changes) < len(linear)):
        return None
    rest = iter(changes)
    return [values.get(name) or Source(next(rest), "linear") for name in names]


def given(rule: Rule, orders: Sequence[Sequence[Source]], *, every: bool) -> Sequence[Source]:
    """What the rule takes: by its names, or else in the first of `orders` that they allow.

    The last order has all that is on offer. Of the changes, it must take some or `every` one.
    """
    if rule.positional is None:
        return orders[0]
    # An InOut's name stands for the argument, which comes first.
    values = {python_name(s.param.name): s for s in orders[-1][::-1] if s.kind != "linear"}
    linear = [source.param for source in orders[-1] if source.kind == "linear"]
    if found := _by_name(rule.positional, values, linear, every):
        return found

    def suits(name: str, source: Source) -> bool:
        if name in values:
            return source.kind != "linear" and name == python_name(source.param.name)
        return (param := change_of(name, linear)) is None or source == Source(param, "linear")

    for order in orders:
        if len(order) == len(rule.positional) and all(map(suits, rule.positional, order)):
            return order
    wanted = ", ".join("d" * (s.kind == "linear") + python_name(s.param.name) for s in orders[0])
    raise TypeError(
        f"{rule.label} takes the arrays ({', '.join(rule.positional)}), but must take "
        f"({wanted}); it may leave out or reorder arrays of the op if it keeps their names"
    )


def returned(rule: Rule, wanted: Sequence[ArrayParam]) -> list[ArrayParam]:
    """For each result of a rule that is an op, the array that it is the change of."""
    names = [python_name(p.name) for p in rule.native.results] if rule.native else []
    found = match(names, wanted)
    if found is None:
        raise TypeError(
            f"{rule.label} returns ({', '.join(names)}), but must return "
            f"({', '.join('d' + p.name for p in wanted)}); it may leave some out if it names the "
            "others like that"
        )
    return found
