"""Refuses a kernel that shares a changing variable with a function or an effect.

Each build of a kernel is a library of its own, with its own copy of the source's variables.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from ferrule._errors import CompileError
from ferrule._signature.model import Kind
from ferrule._source import changes, variables
from ferrule._source.changes import Prototype
from ferrule._source.expansion import MARKERS
from ferrule._source.outline import Statement
from ferrule._source.tokens import Token, Tokens, outer, without_attributes, word_at, words
from ferrule._source.variables import Variable


@dataclass(frozen=True, eq=False)
class _Code:
    """A statement, and the names by which it refers to others."""

    statement: Statement
    tokens: Tokens
    uses: Mapping[str, Sequence[int]]


def check(statements: Sequence[Statement]) -> None:
    """Raises `CompileError`."""
    kinds = {
        s.function.name: MARKERS[s.function.marker.text]
        for s in statements
        if s.function and s.function.marker
    }
    kernels = [name for name, kind in kinds.items() if kind is Kind.KERNEL]
    others = [name for name in kinds if name not in kernels]
    mutable = list(variables.mutable_variables(statements)) if kernels and others else []
    if not mutable:
        return
    codes = [_read(statement) for statement in statements]
    named = _by_name(codes)
    reached = {op: _reached_from(op, named) for op in kinds}
    prototypes = changes.prototypes_in(
        code.tokens
        for code in codes
        if "=" not in words(_head(code.tokens)) or code.statement.function
    )

    for variable in mutable:
        users = {op: [code for code in reached[op] if _uses(code, variable)] for op in kinds}
        kernel, other = (next(filter(users.get, ops), None) for ops in (kernels, others))
        if not kernel or not other:
            continue
        suspects = [code for op in (*others, *kernels) for code in users[op]]
        # A library's own function may keep a cache, of which each copy is as good as any.
        is_private = variable.is_local and variable.name.file != named[kernel][0].tokens[0].file
        if not is_private and (change := _first_change(variable, suspects, prototypes)):
            raise CompileError(
                f"{variable.name.place}: the kernel {kernel} and the {kinds[other].value} {other} "
                f"both use {variable.name.text}, which {change.place} may change, but a kernel is "
                "built apart and would have its own copy; pass the value to the kernel as an "
                "argument, or declare the variable const if it never changes"
            )


def _read(statement: Statement) -> _Code:
    tokens = without_attributes(statement.tokens)
    head = _head(tokens)
    # What an initialiser calls runs in each library alike, as that is loaded. A lambda runs later.
    equals = words(head).index("=") if "=" in words(head) else -1
    is_initialiser = equals >= 0 and not statement.function and head[0].text != "template"
    is_lambda = is_initialiser and word_at(head, equals + 1) == "["
    uses = defaultdict(list)
    for index in variables.free_names(tokens):
        is_own_name = tokens[index].text in statement.declares
        is_member_definition = is_initialiser and index < equals
        runs_at_load = is_initialiser and not is_lambda and word_at(tokens, index + 1) == "("
        if not (is_own_name or is_member_definition or runs_at_load):
            uses[tokens[index].text].append(index)
    return _Code(statement, tokens, dict(uses))


def _head(tokens: Tokens) -> Tokens:
    return tokens[: next((index for index, word in outer(tokens) if word == "{"), len(tokens))]


def _by_name(codes: Sequence[_Code]) -> dict[str, list[_Code]]:
    named = defaultdict(list)
    for code in codes:
        for name in code.statement.declares:
            named[name].append(code)
    # A method that is defined outside its class, or an operator, goes with the types in its head.
    for code in codes:
        if not code.statement.declares:
            for name in named.keys() & words(_head(code.tokens)):
                named[name].append(code)
    return dict(named)


def _reached_from(op: str, named: Mapping[str, Sequence[_Code]]) -> list[_Code]:
    reached, seen = list(named[op]), {op}
    for code in reached:
        for name in code.uses:
            if name not in seen:
                seen.add(name)
                reached += named.get(name, ())
    return reached


def _uses(code: _Code, variable: Variable) -> bool:
    in_scope = not variable.is_local or code.statement is variable.owner
    return in_scope and variable.name.text in code.uses


def _first_change(
    variable: Variable, users: Iterable[_Code], prototypes: Mapping[str, Sequence[Prototype]]
) -> Token | None:
    for code in users:
        for index in code.uses[variable.name.text]:
            if changes.may_change(code.tokens, index, variable.rank, prototypes):
                return code.tokens[index]
    return None
