"""Splits the head of one function into its parts, with tree-sitter."""

from dataclasses import dataclass

from tree_sitter import Node

from ferrule._source.expansion import MARKERS
from ferrule._source.tokens import Token, Tokens, outer, past_group, spell, word_at, words
from ferrule._source.tree import Tree, layers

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


def parse(head: Tokens) -> Head:
    """Raises `ValueError` with the cause."""
    if len(head) > MAX_HEAD_TOKENS:
        raise ValueError(f"its declaration is longer than the limit of {MAX_HEAD_TOKENS} tokens")
    if "..." in words(head):
        raise ValueError("an op cannot be variadic; list each parameter")
    dropped = {i for i, word in outer(head) if word in MARKERS or word in _SPECIFIERS}
    dropped |= {i + 1 for i in dropped if words(head[i + 1 : i + 2]) in (['"C"'], ['"C++"'])}
    return _Head([token for i, token in enumerate(head) if i not in dropped]).head()


class _Head(Tree):
    def __init__(self, tokens: Tokens) -> None:
        masked = list(tokens)
        for index, token in enumerate(masked):
            # The grammar has no braced defaults, so one passes for a number.
            if token.text == "{" and word_at(tokens, index - 1) == "=":
                end = past_group(tokens, index)
                masked[index:end] = [token._replace(text="1", spaced=False)] * (end - index)
        super().__init__(masked, b" {}")
        self.tokens = tokens

    def _text(self, node: Node | None) -> Tokens:
        return self.tokens[slice(*self.span(node))] if node else ()

    def _unreadable(self) -> ValueError:
        return ValueError(
            f"cannot read the declaration `{spell(self.tokens)[:300]}`; write it as "
            "`void name(parameters)`, with an alias or a constant for any intricate part"
        )

    def head(self) -> Head:
        if self.root.has_error or self.root.named_child_count != 1:
            raise self._unreadable()
        node = self.root.named_children[0]
        template: list[Node] = []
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

    def _parameter(self, node: Node) -> Parameter:
        tokens = self._text(node)
        if node.type not in _TYPE_PARAMETERS + _PARAMETERS:
            raise ValueError(f"`{spell(tokens)}` is not a parameter that an op can take")
        equals = next((child for child in node.children if child.type == "="), None)
        end = self.span(equals)[0] - self.span(node)[0] if equals else len(tokens)
        declared, default = tokens[:end], tokens[end + 1 :]
        if node.type in _TYPE_PARAMETERS:
            return Parameter(spell(declared[1:]), (), default, tokens[0])
        declarator = node.child_by_field_name("declarator")
        name = layers(declarator)[-1] if declarator else node
        if name.type != "identifier":
            return Parameter("", declared, default, tokens[0])
        at = self.span(name)[0] - self.span(node)[0]
        return Parameter(tokens[at].text, [*declared[:at], *declared[at + 1 :]], default, tokens[0])
