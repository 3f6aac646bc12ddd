"""Splits the head of one function into its parts, with tree-sitter."""

import bisect
import functools
from dataclasses import dataclass

import tree_sitter
import tree_sitter_cpp

from ferrule._source.expansion import MARKERS
from ferrule._source.tokens import Token, Tokens, outer, past_group, spell, word_at, words

MAX_HEAD_TOKENS = 10_000

_SPECIFIERS = ("static", "inline", "__inline", "__inline__", "constexpr", "extern")
_TYPE_PARAMETERS = ("type_parameter_declaration", "optional_type_parameter_declaration")
_PARAMETERS = ("parameter_declaration", "optional_parameter_declaration")


@dataclass(frozen=True)
class Parameter:
    name: str  # Empty if it has none.
    type: Tokens  # With `const`, `&` and `*`. Empty after `class` or `typename`.
    default: Tokens
    start: Token


@dataclass(frozen=True)
class Head:
    template: tuple[Parameter, ...]
    params: tuple[Parameter, ...]
    returns: Tokens


@functools.cache
def _language() -> tree_sitter.Language:
    return tree_sitter.Language(tree_sitter_cpp.language())


def parse(head: Tokens) -> Head:
    """Raises `ValueError` with the cause."""
    if len(head) > MAX_HEAD_TOKENS:
        raise ValueError(f"its declaration is longer than the limit of {MAX_HEAD_TOKENS} tokens")
    if "..." in words(head):
        raise ValueError("an op cannot be variadic; list each parameter")
    dropped = {i for i, word in outer(head) if word in MARKERS or word in _SPECIFIERS}
    dropped |= {i + 1 for i in dropped if words(head[i + 1 : i + 2]) in (['"C"'], ['"C++"'])}
    return _Tree([token for i, token in enumerate(head) if i not in dropped]).head()


class _Tree:
    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens
        self._offsets = []
        text = bytearray()
        masked_until = 0
        for index, token in enumerate(tokens):
            # The grammar has no braced defaults, so one passes for a number.
            if token.text == "{" and word_at(tokens, index - 1) == "=" and index >= masked_until:
                masked_until = past_group(tokens, index)
            text += b" " * (token.spaced and index >= masked_until)
            self._offsets.append(len(text))
            # What a string holds does not matter to it.
            word = '""' if '"' in token.text else token.text
            text += b"1" if index < masked_until else word.encode()
        self._root = tree_sitter.Parser(_language()).parse(bytes(text) + b" {}").root_node

    def _span(self, node: tree_sitter.Node) -> tuple[int, int]:
        first = bisect.bisect_left(self._offsets, node.start_byte)
        return first, bisect.bisect_left(self._offsets, node.end_byte)

    def _text(self, node: tree_sitter.Node | None) -> Tokens:
        return self._tokens[slice(*self._span(node))] if node else ()

    def _unreadable(self) -> ValueError:
        return ValueError(
            f"cannot read the declaration `{spell(self._tokens)[:300]}`; write it as "
            "`void name(parameters)`, with an alias or a constant for any intricate part"
        )

    def head(self) -> Head:
        if self._root.has_error or self._root.named_child_count != 1:
            raise self._unreadable()
        node = self._root.named_children[0]
        template: list[tree_sitter.Node] = []
        if listed := node.child_by_field_name("parameters"):
            template, node = listed.named_children, node.named_children[-1]
            if not template:
                raise ValueError("an op cannot be specialised; use `if constexpr` in its body")
        declarator = node.child_by_field_name("declarator")
        if node.type != "function_definition" or not declarator:
            raise self._unreadable()
        listed = declarator.child_by_field_name("parameters")
        if not listed:
            raise ValueError("an op must return void; write results to Out parameters")
        returns = self._text(node.child_by_field_name("type"))
        for child in declarator.named_children:
            if child.type == "trailing_return_type":
                returns = self._text(child)[1:]
        params = [] if words(self._text(listed)) == ["(", "void", ")"] else listed.named_children
        return Head(
            tuple(map(self._parameter, template)), tuple(map(self._parameter, params)), returns
        )

    def _parameter(self, node: tree_sitter.Node) -> Parameter:
        tokens = self._text(node)
        if node.type not in _TYPE_PARAMETERS + _PARAMETERS:
            raise ValueError(f"`{spell(tokens)}` is not a parameter that an op can take")
        equals = next((child for child in node.children if child.type == "="), None)
        end = self._span(equals)[0] - self._span(node)[0] if equals else len(tokens)
        declared, default = tokens[:end], tokens[end + 1 :]
        if node.type in _TYPE_PARAMETERS:
            return Parameter(spell(declared[1:]), (), default, tokens[0])
        inner = node.child_by_field_name("declarator")
        while inner and inner.type != "identifier":
            children = inner.named_children
            inner = inner.child_by_field_name("declarator") or (children[-1] if children else None)
        if not inner:
            return Parameter("", declared, default, tokens[0])
        at = self._span(inner)[0] - self._span(node)[0]
        return Parameter(tokens[at].text, [*declared[:at], *declared[at + 1 :]], default, tokens[0])
