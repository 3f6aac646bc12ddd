"""Finds mistakes that are valid C++, and would give a wrong result with no error.

It reads tokens alone, so it warns and never refuses, and only of what is almost surely a mistake.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise

from ferrule._build.diagnostics import Doubt
from ferrule._signature.model import ArrayParam, Role, Signature, TeamParam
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
        texts += _changed_captures(op, body)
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


def copied_results(statements: Sequence[Statement]) -> Iterator[Doubt]:
    """A template that only sets a parameter that it takes by value. Clang skips templates."""
    for statement in statements:
        function = statement.function
        if not function or not function.defined or function.marker:
            continue
        head = words(function.head)
        generic = {"auto", *(b for a, b in pairwise(head) if a in ("class", "typename"))}
        body = _body(statement.tokens)
        for before, token, after in zip(head, function.head[1:], head[2:], strict=False):
            if before not in generic or after not in (",", ")") or not token.text.isidentifier():
                continue
            uses = [index for index, each in enumerate(body) if each.text == token.text]
            if uses and all(_starts_write(body, index) for index in uses):
                text = f"parameter '{token.text}' set but not used; take it by reference"
                yield Doubt(token.file, token.line, text)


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


def _changed_captures(op: Signature, body: Tokens) -> Iterator[str]:
    """A CPU's Team is one thread, so these go wrong only on a GPU."""
    text, params = words(body), {param.name for param in op.params}
    teams = [param.name for param in op.params if isinstance(param, TeamParam)]
    for call in range(len(text) if teams else 0):
        if text[call : call + 2] != [teams[0], "."] or word_at(body, call + 3) != "(":
            continue
        inside = range(call + 4, past_group(body, call + 3))
        for index in inside:
            name = text[index]
            if name in params or not _starts_write(body, index) or name not in text[:call]:
                continue
            # A name that follows a type is declared there. `auto` may be a handle on a Sum.
            is_outer = text[text.index(name) - 1] not in ("&", "auto")
            if is_outer and not any(text[at] == name and _may_declare(body, at) for at in inside):
                yield (
                    f"a lambda of {teams[0]}.{text[call + 2]} changes the local {name}, of which "
                    f"each thread on a GPU has its own; take it from {teams[0]}.sum, max or min"
                )
                break


def _may_declare(body: Tokens, index: int) -> bool:
    before = word_at(body, index - 1)
    return before in ("&", ",", "[") or (before.isidentifier() and before not in ("else", "return"))


def _starts_write(body: Tokens, index: int) -> bool:
    """Whether a statement starts at `index` by assigning to a plain name."""
    following = words(body[index + 1 : index + 3])
    starts = word_at(body, index - 1) in ("", ";", "{", "}", ")", "else")
    writes = following[:1] == ["="] or following in _UPDATES + _STEPS
    return starts and writes and body[index].text.isidentifier()


def _always_written(array: ArrayParam, body: Tokens) -> Iterator[str]:
    for index, word in outer(body):
        if word != array.name or word_at(body, index - 1) not in ("", ";", "}"):
            continue
        if _starts_write(body, index) and "return" not in words(body[:index]):
            yield (
                f"every point of the Index writes the one element {array.name}, and they run in "
                "parallel; declare it Sum to add into it, or give it dims"
            )
            return
