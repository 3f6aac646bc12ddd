"""Finds the least piece of C++ around a token that can be taken out of a source."""

import enum
from collections.abc import Iterator
from dataclasses import dataclass

from ferrule._simulator.tokens import Tokens

# After these, parentheses hold no parameters.
_SPECIFIERS = ("__attribute__", "alignas", "decltype", "__typeof__", "explicit", "requires")
_ACCESS = ("public", "protected", "private")
_NO_OBJECT = {"using", "typedef", "friend", "template", "static_assert", "constexpr", "__shared__"}


class Kind(enum.Enum):
    BODY = enum.auto()  # Of a function, with a constructor's initialisers.
    FIELD = enum.auto()
    VARIABLE = enum.auto()
    OTHER = enum.auto()  # A declaration, or all that follows a class's name.


@dataclass(frozen=True)
class Piece:
    kind: Kind
    first: int
    last: int


@dataclass
class _Declaration:
    first: int
    last: int = 0
    is_function: bool = False
    is_class: bool = False
    colon: int | None = None  # Before the bases, or a constructor's initialisers.
    braces: int | None = None  # The body of a function, a class or a namespace.


def piece_around(tokens: Tokens, at: int, first: int = 0, in_class: bool = False) -> Piece | None:
    """Among the declarations from `first` on."""
    found = next((each for each in _declarations(tokens, first) if each.last >= at), None)
    if found is None:
        return None
    if found.braces is not None:
        if found.is_function and at >= (start := found.colon or found.braces):
            return Piece(Kind.BODY, start, found.last)
        if not found.is_function and found.braces < at < tokens.partner[found.braces]:
            return piece_around(tokens, at, found.braces + 1, found.is_class)
        # The class stays declared, or another template would stand in for a specialisation.
        if found.is_class and found.colon and found.colon <= at < found.braces:
            return Piece(Kind.OTHER, found.colon, found.last)
    words = {tokens[i].text for i in range(found.first, found.last)}
    kind = Kind.FIELD if in_class and "static" not in words else Kind.VARIABLE
    is_object = not found.is_function and not words & _NO_OBJECT
    return Piece(kind if is_object else Kind.OTHER, found.first, found.last)


def _declarations(tokens: Tokens, first: int) -> Iterator[_Declaration]:
    while tokens[first].text not in ("", "}", ")", "]"):
        if tokens[first].text in _ACCESS and tokens.are(first + 1, ":"):
            first += 2
        else:
            yield (found := _declaration(tokens, first))
            first = found.last + 1


def _declaration(tokens: Tokens, first: int) -> _Declaration:
    found = _Declaration(first)
    is_namespace = is_enum = in_initialiser = in_operator = False
    angles = 0
    for i in tokens.forward(first):
        text, previous = tokens[i].text, tokens[i - 1].text
        found.last = max(i, tokens.partner.get(i, i))
        if text == ";":
            break
        if in_initialiser or (in_operator and text != "("):
            continue
        in_operator = text == "operator"
        if text in ("<", ">"):
            angles = max(angles + (1 if text == "<" else -1), 0)
        elif text == "{" and i in tokens.partner:
            if found.is_function and not _initialises_member(tokens, found, i):
                found.braces, found.is_class = i, False
                if not tokens.are(found.last + 1, "catch"):
                    break
            elif is_namespace or previous.endswith('"'):
                found.braces = i
                break
            elif found.is_class and not found.is_function and found.braces is None:
                found.braces = i
        elif angles:
            continue
        elif text == "(":
            found.is_function |= previous not in _SPECIFIERS and found.braces is None
        elif text == ":" and found.colon is None:
            found.colon = i
        else:
            in_initialiser = text == "="
            is_namespace |= text == "namespace"
            is_enum |= text == "enum"
            found.is_class |= text in ("struct", "class", "union") and not is_enum
    return found


def _initialises_member(tokens: Tokens, function: _Declaration, brace: int) -> bool:
    """Or, as the braces of a `requires` expression do, stands before the body in another way."""
    follows_name = tokens[brace - 1].is_name or tokens.are(brace - 1, ">")
    return (function.colon is not None and follows_name) or tokens.are(
        tokens.partner[brace] + 1, "{"
    )
