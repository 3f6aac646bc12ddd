"""Finds the structs that are only data, and gives each of them lanes."""

import itertools

from ferrule._lanes.scopes import after_template
from ferrule._lanes.tree import Unsupported
from ferrule._source import outline
from ferrule._source.tokens import Tokens, outer, past_group, template_arguments, word_at, words

_NOT_DATA = {"(", "[", "{", "=", ":", "*", "&", "&&", "static", "using", "typedef", "const"}


def fields(statement: outline.Statement) -> list[str]:
    """Empty unless the statement is such as `struct Ray { Point from; float x, y; }`."""
    start = after_template(statement.tokens)
    text = words(statement.tokens[start:])
    if text[:1] != ["struct"] or text[2:3] != ["{"] or _NOT_DATA & set(text[3:]):
        return []
    found = template_arguments(statement.tokens, 1) if start else None
    if found and any(parameter[0].text not in ("class", "typename") for parameter in found[0]):
        return []
    names, depth = [], 0
    for before, word in itertools.pairwise(text[3:]):
        depth += (word == "<") - (word == ">")
        if word in (",", ";") and not depth:
            names.append(before)
    return names if all(name.isidentifier() for name in names) else []


def _is_operator(tokens: Tokens) -> bool:
    return any(word == "operator" for _, word in outer(tokens))


def is_class(statement: outline.Statement) -> bool:
    return word_at(statement.tokens, after_template(statement.tokens)) in (
        "struct",
        "class",
        "union",
    )


def _parameter_words(tokens: Tokens) -> set[str]:
    start = words(tokens).index("operator")
    opening = next((i for i, word in outer(tokens, start) if word == "("), start)
    return set(words(tokens[opening : past_group(tokens, opening)]))


def declarations(statements: list[outline.Statement]) -> dict[str, str]:
    """By name. An operator of the user's could give `a + b` any meaning, and rules out all."""
    classes = {name for s in statements if is_class(s) for name in s.declares}
    operators = [s.tokens for s in statements if _is_operator(s.tokens)]
    for tokens in operators:
        if not classes & _parameter_words(tokens):
            raise Unsupported("the source gives an operator a meaning of its own", tokens[0])
    if operators:
        return {}
    found: dict[str, str] = {}
    for statement in statements:
        if not (names := fields(statement)):
            continue
        name = statement.declares[0]
        path = "::" + "::".join((*statement.place.namespace.path(), name))
        test = "kIsInstance" if after_template(statement.tokens) else "std::is_same_v"
        declared = " ".join(f"FERRULE_FIELD({field})" for field in names)
        zipped = ", ".join(f"FERRULE_ZIP({field})" for field in names)
        found[name] = found.get(name, "") + (
            f"FERRULE_LANES_RECORD(({test}<ferrule_S, {path}>), {declared}, ({zipped}))\n"
        )
    return found
