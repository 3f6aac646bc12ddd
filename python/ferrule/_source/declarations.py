"""Makes one signature of all the declarations of each op."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from ferrule._errors import CompileError
from ferrule._signature.model import (
    ArrayParam,
    Generic,
    Signature,
    StaticParam,
    TypeParam,
    python_name,
)
from ferrule._signature.validate import check_counts, validate
from ferrule._source import parameters, syntax, types
from ferrule._source.expansion import MARKERS
from ferrule._source.outline import Function, Statement
from ferrule._source.probe import Oracle
from ferrule._source.tokens import Token, Tokens, spell


def read_signatures(
    statements: Sequence[Statement], oracle: Oracle, doc_at: Callable[[Token], str]
) -> tuple[Signature, ...]:
    """The ops that `statements` declare, in order. Raises `CompileError`."""
    by_name: dict[str, list[Function]] = {}
    for function in filter(None, (statement.function for statement in statements)):
        by_name.setdefault(python_name(function.name), []).append(function)
    ops = [_one_op(group) for group in by_name.values() if any(f.marker for f in group)]
    return oracle.settle(lambda: tuple(_merged(op, oracle, doc_at) for op in ops))


@contextlib.contextmanager
def _blaming(token: Token, *subjects: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise CompileError(": ".join([token.place, *filter(None, subjects), str(error)])) from None


def _one_op(namesakes: Sequence[Function]) -> list[Function]:
    """Those of `namesakes` that the op's qualified name could mean, a marked one first."""
    first = next(f for f in namesakes if f.marker)

    def identity(function: Function) -> tuple[str, ...]:
        return (*function.place.namespace.path(), function.name)

    for other in namesakes:
        if other.marker and identity(other) != identity(first):
            raise CompileError(
                f"{other.marker.place}: two ops are named {python_name(first.name)}: this one and "
                f"the one at {first.start.place}; Python sees no namespaces, so rename one"
            )
    return [first, *(f for f in namesakes if f is not first and identity(f) == identity(first))]


def _merged(op: list[Function], oracle: Oracle, doc_at: Callable[[Token], str]) -> Signature:
    marker, name = op[0].marker or op[0].start, op[0].name
    definitions = [function for function in op if function.defined]
    if not definitions:
        raise CompileError(f"{marker.place}: {name}: declared, but not defined in this source")
    main = definitions[0]
    signature = _signature(main, marker, oracle)
    for other in op:
        if other is main:
            continue
        declared = _signature(other, marker, oracle)
        if other.defined or _shape(declared) != _shape(signature):
            earlier, later = sorted((main, other), key=lambda f: f.place.position)
            raise CompileError(
                f"{later.start.place}: {name}: differs from the function of that name at "
                f"{earlier.start.place}, but an op cannot be overloaded; rename one, make the "
                "declarations agree, or write one template"
            )
        signature = _with_defaults(signature, declared)
    starts = (token for f in op for token in (f.start, f.marker) if token)
    signature = replace(signature, doc=next(filter(None, map(doc_at, starts)), ""))
    with _blaming(main.marker or main.start, name):
        for index, param in enumerate(signature.params, 1):
            if not param.name:
                raise ValueError(f"parameter {index} has no name, and Python needs one")
        validate(signature)
    return signature


def _signature(function: Function, marker: Token, oracle: Oracle) -> Signature:
    here = function.marker or function.start
    scope = types.Scope(function.place, oracle)
    with _blaming(here, function.name):
        head = syntax.parse(function.head)
        check_counts(len(head.params), len(head.template))
        if not _returns_void(head.returns, scope):
            raise ValueError(
                f"an op must return void, got `{spell(head.returns)}`; "
                "write results to Out parameters"
            )
    template, params = [], []
    for written in head.template:
        with _blaming(written.start, function.name, written.name):
            template.append(parameters.template_parameter(written, head, scope))
        if isinstance(template[-1], TypeParam):
            scope = replace(scope, type_params=scope.type_params | {written.name})
        else:
            scope = replace(scope, value_params=scope.value_params | {written.name})
    for written in head.params:
        with _blaming(written.start, function.name, written.name):
            params.append(parameters.parameter(written, scope))
    return Signature(
        function.name,
        MARKERS[(function.marker or marker).text],
        tuple(params),
        tuple(template),
        scope=function.place.namespace.path(),
        file=here.file,
        line=here.line,
    )


def _returns_void(returns: Tokens, scope: types.Scope) -> bool:
    try:
        return len(returns) == 1 and types.resolve(returns, scope) == types.Type()
    except ValueError:
        return False


def _shape(signature: Signature) -> object:
    """What all declarations of one op have in common: all but names and defaults."""
    numbers = {t.name: str(index) for index, t in enumerate(signature.template)}

    def bare(item: Any) -> object:
        changes: dict[str, object] = {"name": ""}
        if isinstance(item, ArrayParam | StaticParam) and isinstance(item.element, Generic):
            changes["element"] = replace(item.element, name=numbers[item.element.name])
        if hasattr(item, "default"):
            changes["default"] = None
        return replace(item, **changes)

    return signature.kind, [*map(bare, signature.template)], [*map(bare, signature.params)]


def _with_defaults(signature: Signature, declared: Signature) -> Signature:
    renames = {a.name: b.name for a, b in zip(declared.template, signature.template, strict=True)}

    def merged(own: Any, other: Any) -> Any:
        own = replace(own, name=own.name or other.name)
        default = getattr(other, "default", None)
        if default is None:
            return own
        if not isinstance(default, bool | int | float | str) and any(
            a != b for a, b in renames.items()
        ):
            raise CompileError(
                f"{signature.file}:{signature.line}: {signature.name}: the default of {own.name} "
                "uses a template parameter; give those the same names in every declaration"
            )
        return replace(own, default=default)

    return replace(
        signature,
        params=tuple(map(merged, signature.params, declared.params)),
        template=tuple(map(merged, signature.template, declared.template)),
    )
