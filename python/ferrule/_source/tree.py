"""The syntax tree of some tokens, from tree-sitter."""

import bisect
import functools
from collections.abc import Iterator

import tree_sitter
import tree_sitter_cpp
from tree_sitter import Node

from ferrule._source.tokens import Tokens


@functools.cache
def _language() -> tree_sitter.Language:
    return tree_sitter.Language(tree_sitter_cpp.language())


class Tree:
    def __init__(self, tokens: Tokens, ending: bytes) -> None:
        self.tokens = tokens
        self._offsets = []
        text = bytearray()
        for token in tokens:
            text += b" " * token.spaced
            self._offsets.append(len(text))
            # What a string holds does not matter to the grammar.
            text += b'""' if '"' in token.text else token.text.encode()
        self.root = tree_sitter.Parser(_language()).parse(bytes(text) + ending).root_node

    def span(self, node: Node) -> tuple[int, int]:
        first = bisect.bisect_left(self._offsets, node.start_byte)
        return first, bisect.bisect_left(self._offsets, node.end_byte)


def text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def below(node: Node) -> Iterator[Node]:
    """`node` and all that it holds, in order."""
    pending = [node]
    while pending:
        yield (node := pending.pop())
        pending += reversed(node.named_children)


def above(node: Node) -> Iterator[Node]:
    while node.parent:
        yield (node := node.parent)


def layers(node: Node) -> list[Node]:
    """From a declarator or a callee down to its name."""
    found = [node]
    while node.named_children:
        named = map(node.child_by_field_name, ("declarator", "name", "field"))
        found.append(node := next(filter(None, named), node.named_children[-1]))
    return found
