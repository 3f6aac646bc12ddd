"""Tells whether a use of a variable may change it, from tokens alone."""

import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from ferrule._source.tokens import CLOSERS, OPENERS, Tokens, outer, past_group, word_at, words
from ferrule._source.variables import BEFORE_A_VALUE, statement_before

_READING_METHOD = re.compile(r"size|empty|length|count|contains|load|rows|cols|real|imag|c_str")
_ELEMENT_METHODS = ("at", "front", "back")
# For the library functions that take pointers or references, the arguments that they only read.
_READ_ARGUMENTS: dict[str, Sequence[int]] = {
    name: positions
    for names, positions in (
        ("swap tie ref atomic_ref addressof sort reverse generate cudaGetSymbolAddress", ()),
        ("exchange fill_n memset memcpy memmove cudaMemcpy cudaMemcpyAsync", range(1, 5)),
        ("cudaMemcpyToSymbol cudaMemcpyToSymbolAsync", range(1, 6)),
        ("fill iota", (2,)),
        ("copy copy_n transform from_chars", (0, 1)),
        ("accumulate reduce inner_product equal find lower_bound upper_bound size", range(4)),
        ("binary_search min_element max_element memcmp fwrite printf fprintf", range(64)),
    )
    for name in names.split()
}


@dataclass(frozen=True)
class Prototype:
    """Of a function or a method of the user's."""

    changes: tuple[bool, ...]  # For each parameter, whether it can change its argument.
    is_const: bool


def prototypes_in(statements: Iterable[Tokens]) -> dict[str, list[Prototype]]:
    found: dict[str, list[Prototype]] = {}

    def changes(parameter: list[str], body: Tokens) -> bool:
        if not _can_change(parameter):
            return False
        name = parameter[parameter.index("[") - 1 if "[" in parameter else -1]
        rank = parameter.count("*") + parameter.count("[")
        uses = (index for index, token in enumerate(body) if token.text == name)
        return not body or any(may_change(body, index, rank, found) for index in uses)

    for tokens in statements:
        for index, token in enumerate(tokens):
            name = word_at(tokens, index - 1)
            if token.text != "(" or not name.isidentifier() or name in BEFORE_A_VALUE:
                continue
            end = past_group(tokens, index)
            is_const = word_at(tokens, end) == "const"
            if word_at(tokens, end) in ("{", "const", "noexcept", ":") or end == len(tokens) - 1:
                inside = tokens[index + 1 : end - 1]
                # A reference that it returns or keeps may be written to later.
                is_closed = word_at(tokens, end) == "{" and word_at(tokens, index - 2) not in "&*"
                body = tokens[end : past_group(tokens, end)] if is_closed else ()
                commas = [-1, *(at for at, word in outer(inside) if word == ","), len(inside)]
                parts = (words(inside[a + 1 : b]) for a, b in itertools.pairwise(commas))
                prototype = Prototype(tuple(changes(part, body) for part in parts), is_const)
                found.setdefault(name, []).append(prototype)
    return found


def _can_change(declaration: Sequence[str]) -> bool:
    """Whether it declares a way to change what it is initialised with."""
    indirect = {"&", "&&", "*", "[", "span", "Out", "InOut"}
    return "const" not in declaration and not indirect.isdisjoint(declaration)


def may_change(
    tokens: Tokens, index: int, rank: int, prototypes: Mapping[str, Sequence[Prototype]]
) -> bool:
    """Whether the use at `index` can change a variable of this rank, or give out the means to."""
    start, end, depth = index, index + 1, 0
    while word_at(tokens, start - 1) == "::":
        start -= 1 + word_at(tokens, start - 2).isidentifier()
    while (word := word_at(tokens, end)) in ("[", "(", ".", "->"):
        member = word_at(tokens, end + 1)
        is_call = word in (".", "->") and word_at(tokens, end + 2) == "("
        if is_call and member not in _ELEMENT_METHODS:
            known = prototypes.get(member)
            if _READING_METHOD.fullmatch(member) or (
                known and any(each.is_const for each in known)
            ):
                return False
            if member not in ("data", "begin", "end"):
                return True
            return not _is_given_to_a_reader(tokens, start, prototypes)
        end, depth = end + 2 if word in (".", "->") else past_group(tokens, end), depth + 1

    before, after = word_at(tokens, start - 1), "".join(words(tokens[end : end + 3]))
    earlier = word_at(tokens, start - 2)
    is_assigned = word_at(tokens, end) == "=" or after.startswith(("<<=", ">>=", "++", "--"))
    is_updated = after[:1] in "+-*/%&|^" and word_at(tokens, end + 1) == "="
    is_extracted = earlier + before == ">>" and {"=", "return"}.isdisjoint(
        statement_before(tokens, start)
    )
    if is_assigned or is_updated or is_extracted or earlier + before in ("++", "--"):
        return True
    if before == ":" and word_at(tokens, end) == ")" and (_callee(tokens, start) == ("for", 0)):
        return _can_change(_declaration_before(tokens, start - 1))
    follows_a_value = earlier in (")", "]") or earlier[:1].isalnum() or earlier[:1] == "_"
    is_address = before == "&" and (not follows_a_value or earlier in BEFORE_A_VALUE)
    if is_address or (depth < rank and before != "*" and "sizeof" not in (before, earlier)):
        return not _is_given_to_a_reader(tokens, start - is_address, prototypes)
    if word_at(tokens, end) not in (",", ")", ";"):
        return False
    if before == "=":
        return _can_change(_declaration_before(tokens, start - 1))
    if before == "return":
        return _can_change(_returned_type(tokens, start))
    if before in ("(", ",") and (callee := _callee(tokens, start)):
        name, position = callee
        if name in prototypes:
            return any(any(each.changes[position : position + 1]) for each in prototypes[name])
        return position not in _READ_ARGUMENTS.get(name, [position])
    return False


def _declaration_before(tokens: Tokens, index: int) -> list[str]:
    """The type and the name ahead of the `=` or `:` at `index`; nothing for an assignment."""
    text = statement_before(tokens, index)
    text = text[max((i + 1 for i, word in enumerate(text) if word in ("(", ")", "?")), default=0) :]
    return text[:-1] if text[:1] != ["*"] and text[-1:] != ["]"] else []


def _returned_type(tokens: Tokens, index: int) -> list[str]:
    """What comes before the name of the function or method whose body holds `index`."""
    for at in range(index, 0, -1):
        if tokens[at].text == "(" and tokens[at - 1].text not in BEFORE_A_VALUE:
            body = past_group(tokens, at)
            body += word_at(tokens, body) in ("const", "noexcept")
            if word_at(tokens, body) == "{" and body < index < past_group(tokens, body):
                return statement_before(tokens, at - 1)[-6:]
    return []


def _is_given_to_a_reader(
    tokens: Tokens, start: int, prototypes: Mapping[str, Sequence[Prototype]]
) -> bool:
    """Whether the pointer or the iterator that starts at `start` can only be read through."""
    if word_at(tokens, start - 1) == "=":
        return "const" in _declaration_before(tokens, start - 1)
    if word_at(tokens, start - 1) == "return":
        return "const" in _returned_type(tokens, start)
    name, position = _callee(tokens, start) or ("", 0)
    if name in prototypes:
        return not any(any(each.changes[position : position + 1]) for each in prototypes[name])
    return position in _READ_ARGUMENTS.get(name, ())


def _callee(tokens: Tokens, index: int) -> tuple[str, int] | None:
    """The name before the parentheses that enclose `index`, and the number of that argument."""
    depth = position = 0
    for at in range(index - 1, -1, -1):
        word = tokens[at].text
        depth += (word in CLOSERS) - (word in OPENERS)
        position += depth == 0 and word == ","
        if depth < 0:
            if word_at(tokens, at - 1) == ">":  # Template arguments.
                at = max((i for i in range(at) if tokens[i].text == "<"), default=at)
            return (word_at(tokens, at - 1), position) if word == "(" else None
    return None
