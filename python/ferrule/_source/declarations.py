"""Makes a signature of each marked function."""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial

from ferrule._errors import CompileError
from ferrule._signature import model
from ferrule._signature.validate import check_counts, validate
from ferrule._source import parameters
from ferrule._source.expansion import Expansion
from ferrule._source.heads import Head, Written, heads_in
from ferrule._source.oracle import Oracle, Unanswered, split
from ferrule._source.types import Scope, each

# From a file and a line to the documentation that comes before it.
Docs = Callable[[str, int], str]


def read_signatures(source: Expansion, docs: Docs) -> tuple[model.Signature, ...]:
    """The ops that `source` declares, in order. Raises `CompileError`."""
    oracle, heads = Oracle(source), heads_in(source)
    found = oracle.settle(lambda: each(lambda h: _signature(Scope(oracle, h), source, docs), heads))
    made = {signature.makes.partition("<")[0] for signature in found}
    for signature, param in ((s, p) for s in found for p in s.objects):
        if param.holds.partition("<")[0] not in made:
            raise CompileError(
                f"{signature.file}:{signature.line}: {signature.name}: {param.name}: takes an "
                "object, but no FERRULE_OBJECT function of this source returns its type; write "
                "one, or pass a struct of numbers as an In<...>"
            )
    return tuple(found)


@contextlib.contextmanager
def _blaming(*subjects: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise CompileError(": ".join([*filter(None, subjects), str(error)])) from None


def _signature(scope: Scope, source: Expansion, docs: Docs) -> model.Signature:
    head = scope.head
    template: list[model.TypeParam | model.ValueParam] = []
    params: list[model.Param] = []

    def read(written: Written) -> None:
        with _blaming(source.where(written.offset), head.name, written.name.partition(":")[0]):
            with contextlib.suppress(Unanswered):  # So it is asked in the same round as its type.
                parameters.constants(written, scope)
            if written in head.template:
                template.append(parameters.template_parameter(written, scope))
            else:
                params.extend(parameters.parameters(written, scope))

    with _blaming(source.where(head.offset), head.name):
        check_counts(len(head.params), len(head.template))
        reads = (partial(read, written) for written in (*head.template, *head.params))
        works: list[Callable[[], str | None]] = [partial(_made, head, scope), *reads]
        made, *_ = each(lambda work: work(), works)
        if unnamed := [i for i, p in enumerate(params, 1) if not p.name.partition(".")[0]]:
            raise ValueError(f"parameter {unnamed[0]} has no name, and Python needs one")
        signature = model.Signature(
            head.name,
            model.Kind.EFFECT if made else model.Kind[head.marker],
            (*params, *[model.StaticParam(model.MADE, "uint64", 0, made or "")] * bool(made)),
            (*template, *_variants(params)),
            next(filter(None, (docs(*source.place(start)) for start in head.starts)), ""),
            head.scope,
            *source.place(head.offset),
        )
        validate(signature)
    return signature


def _made(head: Head, scope: Scope) -> str:
    """The type of the object that it makes, if it does."""
    spelled = scope.ask(head.returns).type
    if head.marker != "OBJECT":
        if spelled != "void" and head.returns != "auto":
            raise ValueError(
                f"an op must return void, got `{head.returns}`; write results to Out parameters, "
                "or mark a helper with FERRULE_INLINE"
            )
        return ""
    name, arguments = split(spelled or "void")
    spelled = (
        arguments[0] if name in ("std::unique_ptr", "std::shared_ptr") else spelled
    ).removeprefix("const ")
    if name == "void" or spelled.endswith(("*", "&")) or scope.number(spelled):
        raise ValueError(f"must return a class, or a smart pointer to one, got `{head.returns}`")
    return scope.pattern(spelled)


def _variants(params: list[model.Param]) -> list[model.ValueParam]:
    """The template parameters that only Ferrule sees."""
    arrays = [p for p in params if isinstance(p, model.ArrayParam)]
    names = [p.root + model.GIVEN for p in arrays if p.optional]
    names += [model.AGAIN for p in arrays if p.form in (model.Form.MAX, model.Form.MIN)]
    return [model.ValueParam(name, "bool", False) for name in dict.fromkeys(names)]
