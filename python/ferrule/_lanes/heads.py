"""Splits the head of a helper or a lambda into its name and parameters."""

from typing import NamedTuple

from ferrule._lanes.cursor import Cursor
from ferrule._lanes.scopes import BUILTIN_TYPES, Globals, Meaning, after_template
from ferrule._lanes.tree import Local, Unsupported
from ferrule._source import outline
from ferrule._source.tokens import (
    Token,
    Tokens,
    outer,
    past_group,
    spell,
    template_arguments,
    word_at,
    words,
)

_SPECIFIERS = ("inline", "static", "constexpr", "FERRULE_KERNEL")
_REFERENCES = {"&", "&&", "Out", "InOut"}


class Head(NamedTuple):
    name: Token
    opening: int  # The index of the parameters' parenthesis.
    clone: str


class Span(NamedTuple):
    start: int
    equals: int  # Where the default starts, or the end.
    end: int


def _opening(function: outline.Function) -> int | None:
    head = function.head
    found = (i for i, word in outer(head) if word == "(" and word_at(head, i - 1) == function.name)
    return next(found, None)


def read(function: outline.Function) -> Head:
    head, opening = function.head, _opening(function)
    if opening is None or "..." in words(head):
        raise Unsupported(f"`{function.name}` is variadic or specialised", function.start)
    end, template = past_group(head, opening), after_template(head)
    if word_at(head, template) == "requires":
        template = next((i for i, word in outer(head) if word in _SPECIFIERS), template)
    constraint = next((i for i, word in outer(head, end) if word == "requires"), len(head))
    parts = (
        spell(head[:template]),
        "auto",
        spell(head[opening - 1 : end]),
        spell(head[constraint:]),
    )
    return Head(head[opening - 1], opening, " ".join(filter(None, parts)))


def may_take(statement: outline.Statement, count: int) -> bool:
    opening = _opening(statement.function) if statement.function else None
    if not statement.function or opening is None or "..." in words(statement.function.head):
        return True
    spans = parameters(statement.function.head, opening)
    return sum(span.equals == span.end for span in spans) <= count <= len(spans)


def _top_level(tokens: Tokens, start: int, end: int) -> list[int]:
    """The indices outside brackets and template arguments."""
    found = []
    while start < end:
        found.append(start)
        opens = tokens[start].text == "<" and word_at(tokens, start - 1).isidentifier()
        arguments = template_arguments(tokens[:end], start) if opens else None
        start = arguments[1] if arguments else past_group(tokens, start)
    return found


def parameters(tokens: Tokens, opening: int) -> list[Span]:
    end = past_group(tokens, opening) - 1
    if words(tokens[opening + 1 : end]) in ([], ["void"]):
        return []
    spans, start, equals = [], opening + 1, None
    for index in (*_top_level(tokens, start, end), end):
        if tokens[index].text == "=":
            equals = equals or index
        elif tokens[index].text == "," or index == end:
            spans.append(Span(start, equals or index, index))
            start, equals = index + 1, None
    return spans


def parameter(tokens: Tokens, cursor: Cursor) -> Local:
    """From a declaration without its default. One with no name has an empty token."""
    top = _top_level(tokens, 0, len(tokens))
    while tokens[top[-1]].text == "[" and len(top) > 1:
        top.pop()
    last, text = top[-1], [tokens[i].text for i in top]
    if words(tokens[last : last + 2]) == ["(", "&"] and word_at(tokens, last + 3) == ")":
        return Local(tokens[last + 2], "", reference=True)
    word = tokens[last].text
    if word == "(" or "..." in text:
        raise Unsupported("lanes do not know a parameter's type", tokens[0])
    named = word.isidentifier() and word not in (*BUILTIN_TYPES, "const")
    if not named or not set(text[:-1]) - {"const"} or text[-2] == "::":
        return Local(tokens[0]._replace(text=""))
    dropped = {i for i in top if tokens[i].text in ("const", "&", "&&")}
    kept = [token for i, token in enumerate(tokens[:last]) if i not in dropped]
    for token in kept:
        if isinstance(found := cursor.find(token.text), Local):
            found.in_type = token
    # A temporary may stand behind `&&`, so a write to one need not reach the argument.
    const = "const" in text or ("&&" in text and "auto" not in text)
    return Local(tokens[last], spell(kept), const, bool(_REFERENCES & set(text[:-1])))


def template_parameters(head: Tokens, names: Globals) -> list[tuple[Token, Meaning]]:
    found = template_arguments(head, 1) if after_template(head) else None
    declared = []
    for tokens in found[0] if found else ():
        before = tokens[: next((i for i, word in outer(tokens) if word == "="), len(tokens))]
        if len(before) > 1 and before[-1].text.isidentifier():
            cursor = Cursor(before[:-1], names, 1 << 62)
            is_type = words(before[:-1]) in (["class"], ["typename"]) or not cursor.type()
            declared.append((before[-1], Meaning.TYPE if is_type else Meaning.CONSTANT))
    return declared


def declared_names(tokens: Tokens) -> list[Token]:
    """Those of a statement such as `constexpr int a = 1, b[] = {2}`."""
    found, in_value = [], False
    for index in _top_level(tokens, 0, len(tokens)):
        word = tokens[index].text
        if word in ("=", "[", "{", "(") and not in_value and tokens[index - 1].text != "decltype":
            found.append(tokens[index - 1])
            in_value = True
        in_value = in_value and word != ","
    return found
