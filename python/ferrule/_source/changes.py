"""Tells whether a use of a variable may change it, from syntax alone."""

import re
from collections.abc import Mapping, Sequence
from itertools import takewhile

from tree_sitter import Node

from ferrule._source.tree import above, below, layers, text

# The declarators of the user's functions and methods, by name.
Functions = Mapping[str, Sequence[Node]]

_READING_METHOD = re.compile(r"size|empty|length|count|contains|load|rows|cols|real|imag|c_str")
# For the methods that lead into a container, the number of subscripts left to an element.
_RANK_AFTER = {"at": 0, "front": 0, "back": 0, "data": 1, "begin": 1, "end": 1}
# For the library functions that take pointers or references, the arguments that they only read.
_READ_ARGUMENTS: dict[str, Sequence[int]] = {
    name: positions
    for names, positions in (
        ("swap tie ref atomic_ref addressof sort reverse generate cudaGetSymbolAddress", ()),
        ("back_inserter get", ()),
        ("exchange fill_n memset memcpy memmove cudaMemcpy cudaMemcpyAsync", range(1, 5)),
        ("cudaMemcpyToSymbol cudaMemcpyToSymbolAsync", range(1, 6)),
        ("fill iota", (2,)),
        ("copy copy_n transform from_chars", (0, 1)),
        ("accumulate reduce inner_product equal find lower_bound upper_bound size", range(4)),
        ("binary_search min_element max_element memcmp fwrite printf fprintf", range(64)),
    )
    for name in names.split()
}
_INDIRECT = re.compile(r"[&*]|\b(span|Out|InOut)\b")
_CONST = re.compile(r"[^&*]*\bconst\b")
_SAME = (
    *("qualified_identifier", "template_function", "parenthesized_expression", "cast_expression"),
    *("parameter_declaration", "initializer_list"),
)
_DISCARDING = ("comma_expression", "expression_statement")
_STEPS = ("subscript_expression", "field_expression", "call_expression")
_TAKING_A_VALUE = ("assignment_expression", "init_declarator", "return_statement")


def may_change(use: Node, rank: int, functions: Functions, within: Sequence[Node] = ()) -> bool:
    """Whether `use` can change a variable of this rank, or give out the means to.

    `within` has the parameters through which the variable has come here.
    """
    for parent in above(use):
        kind, operator = parent.type, parent.child_by_field_name("operator")
        sign, is_first = text(operator) if operator else "", use == parent.named_children[0]
        if kind == "call_expression" and use.type == "field_expression":
            method = text(layers(use)[-1])
            if method not in _RANK_AFTER:
                words = (text(each) for own in functions.get(method, ()) for each in own.children)
                return not _READING_METHOD.fullmatch(method) and "const" not in words
            rank = _RANK_AFTER[method]
        elif kind == "pointer_expression":
            rank = rank - 1 if sign == "*" else max(rank, 0) + 1
        elif kind in _STEPS and is_first:
            rank -= 1
        elif kind in ("argument_list", "parameter_list"):  # `T t(f(x));` looks like a prototype.
            return _is_changed_by(parent, use, rank, functions, within)
        elif kind == "update_expression" or (kind == "assignment_expression" and is_first):
            return True
        elif sign == ">>" and not is_first and rank <= 0:
            # As in `std::cin >> x`, but not in `launch<<<1, 1>>>(x)`.
            is_launch = use.type == "parenthesized_expression"
            around = takewhile(lambda each: each.type != "compound_statement", above(use))
            return not is_launch and not any(each.type in _TAKING_A_VALUE for each in around)
        elif sign == "<<" and is_first and next(above(parent)).type in _DISCARDING:
            return True
        elif kind in ("init_declarator", "for_range_loop", "return_statement"):
            return _can_change(_holder(parent), rank > 0 and kind != "for_range_loop")
        elif kind not in _SAME and not (rank > 0 and sign in ("+", "-")):
            return kind == "ERROR" or (rank > 0 and kind != "sizeof_expression")
        use = parent
    return False


def _can_change(declaration: str, is_given_a_pointer: bool) -> bool:
    """Whether it declares a way to change what it is initialised with."""
    is_indirect = is_given_a_pointer or bool(_INDIRECT.search(declaration))
    return is_indirect and not _CONST.match(declaration)


def _holder(node: Node) -> str:
    """The declaration of what takes the value, in an initialiser, a loop or a `return`."""
    if node.type == "return_statement":
        kinds = ("function_definition", "lambda_expression")
        return text(next((each for each in above(node) if each.type in kinds), node)).split("(")[0]
    whole = node.parent if node.parent and node.type == "init_declarator" else node
    specifiers = (each for each in whole.children if each.type == "type_qualifier")
    parts = (*specifiers, whole.child_by_field_name("type"), node.child_by_field_name("declarator"))
    return " ".join(map(text, filter(None, parts)))


def _is_changed_by(
    arguments: Node, argument: Node, rank: int, functions: Functions, within: Sequence[Node]
) -> bool:
    position = arguments.named_children.index(argument)
    call = next(above(arguments))
    name = text(layers(arguments.prev_named_sibling or call.prev_named_sibling or arguments)[-1])
    if (whole := next(above(call), call)).type == "declaration" and name not in functions:
        return _can_change(text(whole).partition("(")[0], rank > 0)
    if name not in functions:
        return position not in _READ_ARGUMENTS[name] if name in _READ_ARGUMENTS else rank > 0
    for function in functions[name]:
        listed, body = function.child_by_field_name("parameters"), function.next_named_sibling
        for param in listed.named_children[position : position + 1] if listed else ():
            declaration = text(param).partition("=")[0].replace("[", "*")
            if param in within or not _can_change(declaration, rank > 0):
                continue
            # A reference that it returns or keeps may be written to later.
            if body is None or body.type != "compound_statement":
                return True
            own = text(layers(param)[-1])
            uses = (each for each in below(body) if each.type == "identifier" and text(each) == own)
            inside = max(rank, declaration.count("*"))
            if any(may_change(each, inside, functions, (*within, param)) for each in uses):
                return True
    return False
