"""Refuses a kernel that shares a changing variable with a function or an effect.

Each build of a kernel is a library of its own, with its own copy of the source's variables.
"""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence

from ferrule._errors import CompileError
from ferrule._signature.model import Kind
from ferrule._source.changes import may_change
from ferrule._source.expansion import MARKERS
from ferrule._source.outline import Statement
from ferrule._source.tokens import words
from ferrule._source.tree import above, layers, text
from ferrule._source.variables import Code, Variable


def check(statements: Sequence[Statement]) -> None:
    """Raises `CompileError`."""
    kinds = {
        s.function.name: MARKERS[s.function.marker.text]
        for s in statements
        if s.function and s.function.marker
    }
    kernels = [name for name, kind in kinds.items() if kind is Kind.KERNEL]
    others = [name for name in kinds if name not in kernels]
    codes = [Code(statement) for statement in statements] if kernels and others else []
    defined = {s.function.name for s in statements if s.function and "{" in words(s.tokens)}
    mutable = [variable for code in codes for variable in code.variables(defined)]
    if not mutable:
        return
    named = _by_name(codes)
    reached = {op: _reached_from(op, named) for op in kinds}
    functions = defaultdict(list)
    for node in (node for code in codes for node in code.nodes if "function_decl" in node.type):
        around = list(above(node))
        is_local = any(each.type == "compound_statement" for each in around)
        if node.type == "function_declarator" and not is_local:
            functions[text(layers(node)[-1])].append(node)
        elif node.type == "abstract_function_declarator" and around[0].type == "lambda_expression":
            functions[text(layers(around[1])[-1])].append(node)

    for variable in mutable:
        name = variable.name
        users = {op: [code for code in reached[op] if _uses(code, variable)] for op in kinds}
        kernel, other = (next(filter(users.get, ops), None) for ops in (kernels, others))
        # A library's own function may keep a cache, of which each copy is as good as any.
        if not (kernel and other) or (
            variable.is_local and name.file != named[kernel][0].tokens[0].file
        ):
            continue
        for code in (code for op in (*others, *kernels) for code in users[op]):
            for use in code.uses[name.text]:
                if may_change(use, variable.rank, functions):
                    raise CompileError(
                        f"{name.place}: the kernel {kernel} and the {kinds[other].value} {other} "
                        f"both use {name.text}, which {code.token(use).place} may change, but a "
                        "kernel is built apart and would have its own copy; pass the value to the "
                        "kernel as an argument, or declare the variable const if it never changes"
                    )


def _by_name(codes: Sequence[Code]) -> dict[str, list[Code]]:
    named = defaultdict(list)
    for code in codes:
        for name in code.statement.declares:
            named[name].append(code)
    # A method that is defined outside its class, or an operator, goes with the types in its head.
    for code in codes:
        if not code.statement.declares:
            head = itertools.takewhile(lambda word: word != "{", words(code.tokens))
            for name in named.keys() & head:
                named[name].append(code)
    return dict(named)


def _reached_from(op: str, named: Mapping[str, Sequence[Code]]) -> list[Code]:
    reached, seen = list(named[op]), {op}
    for code in reached:
        for name in code.uses:
            if name not in seen:
                seen.add(name)
                reached += named.get(name, ())
    return reached


def _uses(code: Code, variable: Variable) -> bool:
    return (not variable.is_local or code is variable.owner) and variable.name.text in code.uses
