"""Finds a source's mutable variables of static lifetime, and the names that may refer to them."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ferrule._source.outline import Statement
from ferrule._source.tokens import (
    Token,
    Tokens,
    outer,
    template_arguments,
    without_attributes,
    word_at,
    words,
)

_TYPE_WORD = re.compile(r"auto|bool|char|short|int|long|unsigned|float|double|half|bfloat16|\w+_t")
_NOT_DATA = ("constexpr", "thread_local", "typedef", "using", "namespace", "static_assert")
BEFORE_A_VALUE = (
    "return",
    "else",
    "case",
    "sizeof",
    "not",
    "and",
    "or",
    "if",
    "for",
    "while",
    "switch",
)


@dataclass(frozen=True)
class Variable:
    name: Token
    owner: Statement  # The statement that declares it, or the class or function that holds it.
    rank: int  # The number of subscripts that lead to an element.
    is_local: bool  # Whether its name means nothing outside its owner.


def mutable_variables(statements: Sequence[Statement]) -> Iterator[Variable]:
    """Those of namespaces, and the `static` ones of classes and functions."""
    for statement in statements:
        tokens: Tokens = without_attributes(statement.tokens)
        if words(tokens[:2]) == ["template", "<"] and (parameters := template_arguments(tokens, 1)):
            tokens = tokens[parameters[1] :]
        text = words(tokens)
        is_type = word_at(tokens, 0) in ("struct", "class", "union", "enum", "template")
        if (statement.function and statement.function.defined) or is_type:
            if statement.function and _is_accessor(text):
                yield Variable(tokens[text.index("{") - 3], statement, 0, is_local=False)
                continue
            starts = [i for i in range(_head_end(tokens), len(text)) if text[i] == "static"]
            for start in starts:
                first = start - (word_at(tokens, start - 1) in ("const", *_NOT_DATA))
                yield from _declared(tokens[first:], statement)
        elif "=" in text or "extern" not in text:
            found = _declared(tokens, statement)
            yield from (each for each in found if each.name.text in statement.declares)


def _is_accessor(text: list[str]) -> bool:
    """Whether it is like `Table& table() { static Table t; return t; }`, which stands for `t`."""
    body = text.index("{") if "{" in text else 0
    is_plain = text[body - 4 : body - 3] == ["&"] and text[body - 2 : body] == ["(", ")"]
    return is_plain and "const" not in text[:body] and text[body + 1] == "static"


def _head_end(tokens: Tokens) -> int:
    return next((index for index, word in outer(tokens) if word in ("{", "=", ";")), len(tokens))


def _declared(tokens: Tokens, owner: Statement) -> Iterator[Variable]:
    """The mutable variables of the declaration with which `tokens` start."""
    head: list[str] = []
    skip, in_value, is_first = 0, False, True
    for index, word in outer(tokens):
        if index < skip:
            continue
        following = word_at(tokens, index + 1)
        if word == ";" or word in _NOT_DATA or word == "operator":
            return
        if following == "<" and (arguments := template_arguments(tokens, index + 1)):
            skip = arguments[1]
        elif in_value or word == ",":
            in_value = word != ","
        elif word.isidentifier() and following in ("=", ",", ";", "[", "{", "(", ""):
            if following == "(" and not _is_value(word_at(tokens, index + 2)):
                return
            is_pointer = "*" in head
            if head.count("const") <= is_pointer:
                after = itertools.takewhile(lambda item: item[1] == "[", outer(tokens, index + 1))
                # Through a pointer to constants, only the pointer itself can change.
                rank = len(list(after)) + (is_pointer and "const" not in head[: head.index("*")])
                is_local = bool(owner.function and owner.function.defined)
                yield Variable(tokens[index], owner, rank, is_local)
            in_value, is_first = True, False
        elif is_first or word == "*":
            head.append(word)


def _is_value(word: str) -> bool:
    """Whether it starts a constructor's arguments, rather than a function's parameters."""
    return word[:1].isdigit() or word[:1] in ('"', "{", "-")


def free_names(tokens: Tokens) -> Iterator[int]:
    """The index of each name that is not declared there, and that no such declaration hides."""
    type_ends = set()
    for index, token in enumerate(tokens):
        if token.text == "<" and (found := template_arguments(tokens[index - 1 : index + 64], 1)):
            end = index - 1 + found[1]
            if {"&&", "||", ";", "?"}.isdisjoint(words(tokens[index:end])):
                type_ends.add(end - 1)
    scopes: list[set[str]] = [set()]
    parameters: set[str] = set()  # They are in scope until the end of the statement that follows.
    depth = 0
    for index, token in enumerate(tokens):
        word = token.text
        depth += (word == "(") - (word == ")")
        if word == "{":
            scopes.append(parameters)
            parameters = set()
        elif word == "}":
            scopes = scopes[:-1] or scopes
        elif word == ";" and depth == 0:
            parameters = set()
        elif not word.isidentifier() or word_at(tokens, index - 1) in (".", "->"):
            continue
        elif _is_declared(tokens, index, type_ends):
            if depth or "static" not in statement_before(tokens, index)[:2]:
                (parameters if depth else scopes[-1]).add(word)
        elif word_at(tokens, index - 1) == "::" or not any(
            word in scope for scope in (parameters, *scopes)
        ):
            yield index


def _is_declared(tokens: Tokens, index: int, type_ends: set[int]) -> bool:
    if word_at(tokens, index + 1) not in ("=", ",", ";", ")", "[", "{", "(", ":"):
        return False
    before = word_at(tokens, index - 1)
    if before in ("&", "*", "&&"):
        before = word_at(tokens, index - 2)
        is_const = word_at(tokens, index - 3) == "const"
        return bool(_TYPE_WORD.fullmatch(before)) or is_const or index - 2 in type_ends
    return (before.isidentifier() and before not in BEFORE_A_VALUE) or index - 1 in type_ends


def statement_before(tokens: Tokens, index: int) -> list[str]:
    start = index
    while start > 0 and tokens[start - 1].text not in (";", "{", "}"):
        start -= 1
    return words(tokens[start:index])
