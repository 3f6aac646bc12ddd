"""Finds mistakes that are valid C++, and would give a wrong result with no error.

It reads tokens alone, so it warns and never refuses, and only of what is almost surely a mistake.
"""

import re
from collections.abc import Collection, Iterator, Sequence

from ferrule._build.diagnostics import Doubt
from ferrule._signature.model import ArrayParam, Role, Signature
from ferrule._source.expansion import Piece
from ferrule._source.outline import Statement, statements_in
from ferrule._source.tokens import Tokens, outer, past_group, spell, tokenise, word_at, words

_UPDATES = [[sign, "="] for sign in ("+", "-", "*", "/", "%", "|", "&", "^")]
_FRACTION = r"\d*\.0*[1-9]\d*(?:e-\d+)?|\d+e-\d+"
_STEPS = [["+", "+"], ["-", "-"]]


def doubts(
    statements: Sequence[Statement], signatures: Sequence[Signature], macros: Collection[str]
) -> Iterator[Doubt]:
    constants = {*macros, *(name for s in statements if _is_constant(s) for name in s.declares)}
    definitions = _definitions(statements)
    for op in signatures:
        body = _body(definitions[*op.scope, op.name])
        texts = list(_hidden_constants(op, constants))
        for array in op.arrays:
            if array.role is Role.OUT and (text := _never_set(array, body)):
                texts.append(text)
            elif op.grid and array.role in (Role.OUT, Role.INOUT) and not array.dims:
                texts += _always_written(array, body)
        yield from (Doubt(op.file, op.line, f"{op.name}: {text}") for text in texts)


def lost_fractions(expanded: str, op: Signature, integer_types: Sequence[str]) -> Iterator[Doubt]:
    """`T(0.5)` in an op whose `T` came out as an integer. No compiler warns of a cast."""
    if not integer_types:
        return
    cast = re.compile(rf"\b({'|'.join(integer_types)})\s*>?\s*\(\s*-?\s*({_FRACTION})f?\s*\)")
    if not cast.search(expanded):
        return
    definitions = _definitions(statements_in(tokenise([Piece(op.file, 1, expanded)])))
    body = spell(_body(definitions[*op.scope, op.name]))
    # A kernel that branches on its types has thought of integers.
    if (found := cast.search(body)) and "if constexpr" not in body:
        text = f"{found[1]} is an integer in this call, so {found[2]} loses its fraction"
        yield Doubt(op.file, op.line, f"{op.name}: {text}; pass floats, such as 1.0")


def _definitions(statements: Sequence[Statement]) -> dict[tuple[str, ...], Tokens]:
    return {
        (*function.place.namespace.path(), function.name): statement.tokens
        for statement in statements
        if (function := statement.function) and function.defined
    }


def _body(definition: Tokens) -> Tokens:
    return definition[max(index for index, word in outer(definition) if word == "{") + 1 :]


def _is_constant(statement: Statement) -> bool:
    """Whether it declares constants that may be integers."""
    if statement.function:
        return False
    head = set(words(statement.tokens[:5]))
    return bool(head & {"const", "constexpr"}) and not head & {"float", "double", "char", "using"}


def _hidden_constants(op: Signature, constants: Collection[str]) -> Iterator[str]:
    for name in op.dim_names:
        if name in constants and all(name != param.name for param in op.template):
            yield (
                f"the dim {name} takes any length from the call, and is not tied to the source's "
                f"constant {name}; write the number in the dims, make {name} a template parameter, "
                "or rename the dim"
            )


def _never_set(array: ArrayParam, body: Tokens) -> str:
    updated = False
    for index, token in enumerate(body):
        if token.text != array.name or word_at(body, index - 1) in (".", "->", "::"):
            continue
        after = index + 1
        if words(body[after : after + 2]) in ([".", "size"], [".", "shape"]):
            continue
        if word_at(body, after) in ("(", "["):
            after = past_group(body, after)
        before = words(body[max(index - 2, 0) : index])
        if words(body[after : after + 2]) not in _UPDATES + _STEPS and before not in _STEPS:
            return ""
        updated = True
    if not updated:
        return f"the Out {array.name} is never written, so the result holds anything; assign to it"
    return (
        f"the Out {array.name} is updated but never set, and an Out starts with no value; "
        "assign to it first, or declare it Sum or InOut"
    )


def _always_written(array: ArrayParam, body: Tokens) -> Iterator[str]:
    for index, word in outer(body):
        if word != array.name or word_at(body, index - 1) not in ("", ";", "}"):
            continue
        following = words(body[index + 1 : index + 3])
        writes = following[:1] == ["="] or following in _UPDATES + _STEPS
        if writes and "return" not in words(body[:index]):
            yield (
                f"every point of the Index writes the one element {array.name}, and they run in "
                "parallel; declare it Sum to add into it, or give it dims"
            )
            return
