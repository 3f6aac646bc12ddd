"""Finds a statement's mutable variables of static lifetime, and the names that it takes in."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from tree_sitter import Node

from ferrule._source.expansion import MARKERS
from ferrule._source.outline import Statement
from ferrule._source.tokens import Token, without_attributes, word_at, words
from ferrule._source.tree import Tree, above, below, layers, text

_NOT_CXX = (*MARKERS, "__global__", "__shared__", "__constant__", "__managed__")
# `Table& table() { static Table t; return t; }` stands for `t`.
_ACCESSOR = ["(", ")", "{", "static"]
_ONLY_NAMES = re.compile(r"[\w:]+ ?\( ?[\w:]+( ?, ?[\w:]+)* ?\)")
_NAMES = ("identifier", "type_identifier", "namespace_identifier")
_SCOPES = (
    *("compound_statement", "field_declaration_list", "function_definition", "lambda_expression"),
    *("for_statement", "for_range_loop", "if_statement", "while_statement", "catch_clause"),
    *("switch_statement", "parameter_list"),
)


@dataclass(frozen=True)
class Variable:
    name: Token
    owner: "Code"  # What declares it, or the class or function that holds it.
    rank: int  # The number of subscripts that lead to an element.
    is_local: bool = False  # Whether its name means nothing outside its owner.


class Code(Tree):
    def __init__(self, statement: Statement) -> None:
        tokens = [t for t in without_attributes(statement.tokens) if t.text not in _NOT_CXX]
        # A statement ends at its braces, so what `struct S {...} s;` declares has lost its type.
        if word_at(tokens, 0) in (",", "*") or word_at(tokens, 1) in (";", "=", "[", ",", "{"):
            tokens[: tokens[0].text == ","] = [tokens[0]._replace(text="auto ")]
        super().__init__(tokens, b";")
        self.statement = statement
        self.nodes = list(below(self.root))

    def token(self, node: Node) -> Token:
        return self.tokens[self.span(node)[0]]

    def _declarators(self) -> Iterator[tuple[Node, set[str], list[Node]]]:
        """Each with its declaration, the words that qualify that, and the way down to its name."""
        for node in self.nodes:
            if node.type.endswith(("declaration", "function_definition", "for_range_loop")):
                kinds = ("type_qualifier", "storage_class_specifier")
                qualifiers = {text(child) for child in node.children if child.type in kinds}
                for declarator in node.children_by_field_name("declarator"):
                    way = layers(declarator)
                    if not way[-1].is_missing and not declarator.type.startswith("abstract"):
                        yield node, qualifiers, way

    def variables(self, known: set[str]) -> Iterator[Variable]:
        """Those of a namespace, and `static` ones. `known` names the functions with a body."""
        for node, qualifiers, (*way, name) in self._declarators():
            kinds = [each.type.removesuffix("_declarator") for each in way]
            end = self.span(name)[1]
            after = words(self.tokens[end : end + 4]) if self.statement.function else []
            if after == _ACCESSOR and "reference" in kinds and "const" not in qualifiers:
                yield Variable(self.token(name), self, 0)
                return
            is_own = node.type == "declaration" and not _scope_of(node)
            is_elsewhere = "extern" in qualifiers and "init" not in kinds
            # `std::vector<float> table(kSize);` looks like a prototype.
            is_call = kinds[-1:] == ["function"]
            is_made = is_call and _ONLY_NAMES.fullmatch(text(way[-1])) and text(name) not in known
            is_data = (is_made or not is_call) and not qualifiers & {"constexpr", "thread_local"}
            if is_data and not is_elsewhere and (is_own or "static" in qualifiers):
                pointers = [each for each in way if each.type == "pointer_declarator"]
                # Through a pointer to constants, only the pointer itself can change.
                moves = any(text(each.children[1]) != "const" for each in pointers)
                if moves or "const" not in qualifiers:
                    is_writable = "const" not in qualifiers and "function" not in kinds
                    rank = kinds.count("array") + is_writable * len(pointers)
                    is_local = bool(self.statement.function) and not is_own
                    yield Variable(self.token(name), self, rank, is_local)

    @cached_property
    def uses(self) -> dict[str, list[Node]]:
        """Each name that is not declared here, and that no such declaration hides."""
        declared, hidden = set(), defaultdict(list)
        for _, qualifiers, way in self._declarators():
            declared.add(name := way[-1])
            scope = _scope_of(name)
            if scope and scope.type == "parameter_list":  # Of a definition, or only of a prototype.
                owner = next(e for e in above(scope) if not e.type.endswith("declarator"))
                scope = owner if owner.type in _SCOPES else scope
            if scope and qualifiers.isdisjoint(("static", "extern")):
                hidden[text(name)].append(range(name.start_byte, scope.end_byte))
        found = defaultdict(list)
        for node in self.nodes:
            if node.type in _NAMES and node not in declared and not node.is_missing:
                first, end = self.span(node)
                is_hidden = any(node.start_byte in where for where in hidden[text(node)])
                # What an initialiser calls runs in each library alike, as that is loaded.
                is_call = not self.statement.function and word_at(self.tokens, end) == "("
                runs_at_load = is_call and not _scope_of(node)
                if not runs_at_load and (not is_hidden or word_at(self.tokens, first - 1) == "::"):
                    found[text(node)].append(node)
        return dict(found)


def _scope_of(node: Node) -> Node | None:
    return next((each for each in above(node) if each.type in _SCOPES), None)
