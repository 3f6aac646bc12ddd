"""Says what a name in a function means: the user's own, or one of the few others that lanes know.

Only the kind of a name is settled here. The generated code spells it as the user did, in the same
namespace, and has the compiler confirm that a helper is the one which the call would reach.
"""

import enum
import re
from collections import defaultdict
from dataclasses import dataclass

from ferrule._lanes.tree import Unsupported
from ferrule._source import outline
from ferrule._source.tokens import Token, Tokens, outer, past_group, template_arguments, words

BUILTIN_TYPES = frozenset(
    "void bool char short int long signed unsigned float double auto".split()  # noqa: SIM905
)
_TYPE = re.compile(
    r"u?int(_fast|_least)?(8|16|32|64)_t|size_t|ssize_t|ptrdiff_t|uint|half|bfloat16"
    r"|In|Out|InOut|Sum|Index|Complex"
    r"|(remove_\w+|decay|common_type|conditional|make_(un)?signed)_t"
)
_CONSTANT = re.compile(r"is_\w+_v")
_CONSTANT_CALL = re.compile(r"__builtin_(inf|huge_val|nan)f?")
_FLOAT_FUNCTIONS = (
    r"a?(?:sin|cos|tan)h?|atan2|exp(?:2|10|m1)?|log(?:2|10|1p|b)?|pow|r?sqrt|cbrt|hypot|erfc?"
    r"|[lt]gamma|l{0,2}(?:round|rint)|nearbyint|floor|ceil|trunc|copysign|remainder|nextafter"
    r"|f(?:abs|mod|min|max|dim|ma)"
)
_FUNCTION = re.compile(
    rf"({_FLOAT_FUNCTIONS})f?|l{{0,2}}(abs)|(min|max|clamp|lerp|is(?:nan|inf|finite)|signbit|require"
    r"|real|imag|norm|arg|conj|polar|sincos|swap)"
)
_KNOWN_NAMESPACES: tuple[list[str], ...] = ([], ["std"], ["ferrule"], ["std", "numbers"])


class Meaning(enum.Enum):
    TYPE = enum.auto()
    CONSTANT = enum.auto()
    CONSTANT_CALL = enum.auto()  # It takes parentheses, which hold nothing that varies.
    LIBRARY = enum.auto()
    HELPER = enum.auto()
    UNKNOWN = enum.auto()


@dataclass(frozen=True)
class Declared:
    meaning: Meaning
    statement: outline.Statement

    @property
    def is_template(self) -> bool:
        return self.statement.tokens[0].text == "template"


def library_name(name: str) -> str:
    """`sin` for `sinf`."""
    match = _FUNCTION.fullmatch(name)
    return next(filter(None, match.groups())) if match else ""


def largest_number(tokens: Tokens) -> float:
    """Of the whole decimal ones. It only guides estimates."""
    return max((float(t.text) for t in tokens if re.fullmatch("[0-9]+", t.text)), default=0)


def after_template(tokens: Tokens) -> int:
    """The index after a leading `template <...>`."""
    found = template_arguments(tokens, 1) if words(tokens[:2]) == ["template", "<"] else None
    return found[1] if found else 0


class Globals:
    """What the user's files declare in their namespaces."""

    def __init__(self, tokens: Tokens) -> None:
        self._declared: dict[str, list[Declared]] = defaultdict(list)
        self._usings: list[outline.Statement] = []
        self.statements = statements = outline.statements_in(tokens)
        self._namespaces = {part for s in statements for part in s.place.namespace.path()}
        for statement in statements:
            text = words(statement.tokens[after_template(statement.tokens) :])
            if text[:1] == ["using"] and "=" not in text:
                self._usings.append(statement)
                continue
            for name in statement.declares:
                self._declared[name].append(Declared(_meaning(statement, text), statement))
            for name in _enumerators(statement.tokens):
                self._declared[name].append(Declared(Meaning.CONSTANT, statement))

    def declared(self, name: str) -> list[Declared]:
        return self._declared.get(name, [])

    def check_usings(self, position: int) -> None:
        """The twin stands at the end of the source, and must see what its original did."""
        before = {_using(s) for s in self._usings if s.place.position < position}
        for statement in self._usings:
            self.check_using(statement.tokens)
            scope, text = _using(statement)
            if not {(scope, text), ((), text)} & before and "ferrule" not in text:
                raise Unsupported("a `using` follows the code", statement.tokens[0])

    def check_using(self, tokens: Tokens) -> None:
        first = next(word for word in words(tokens) if word not in ("using", "namespace", "::"))
        if first not in ("std", "ferrule", *self._namespaces) or "," in words(tokens):
            raise Unsupported(f"`using` brings in names from {first}", tokens[0])

    def meaning(self, path: list[str], position: int, token: Token) -> Meaning:
        """Of a qualified name that the statement at `position` uses."""
        *qualifiers, name = path
        if qualifiers[-1:] == ["numeric_limits"] and not self.declared("numeric_limits"):
            return Meaning.CONSTANT_CALL
        own = [] if qualifiers[:1] in (["std"], ["ferrule"]) else self.declared(name)
        meanings = {entity.meaning for entity in own}
        earlier = [entity for entity in own if entity.statement.place.position <= position]
        if own and not earlier and _foreign(qualifiers, name) is Meaning.UNKNOWN:
            return Meaning.UNKNOWN
        if len(meanings) > 1 or (len(earlier) < len(own) and meanings != {Meaning.HELPER}):
            raise Unsupported(f"`{name}` is declared in more than one way", token)
        if own and not earlier:
            raise Unsupported(f"`{name}` is declared again after its use", token)
        return meanings.pop() if own else _foreign(qualifiers, name)


def _using(statement: outline.Statement) -> tuple[tuple[str, ...], tuple[str, ...]]:
    return statement.place.namespace.path(), tuple(words(statement.tokens))


def _foreign(qualifiers: list[str], name: str) -> Meaning:
    if qualifiers not in _KNOWN_NAMESPACES and qualifiers != ["numbers"]:
        return Meaning.UNKNOWN
    if qualifiers[-1:] == ["numbers"] or _CONSTANT.fullmatch(name):
        return Meaning.CONSTANT
    if _TYPE.fullmatch(name):
        return Meaning.TYPE
    if _CONSTANT_CALL.fullmatch(name):
        return Meaning.CONSTANT_CALL
    # The standard library's `lerp` rounds in another way.
    known = library_name(name) and [*qualifiers, name] != ["std", "lerp"]
    return Meaning.LIBRARY if known else Meaning.UNKNOWN


def _meaning(statement: outline.Statement, text: list[str]) -> Meaning:
    if statement.function:
        return Meaning.HELPER
    if text[0] in ("using", "struct", "class", "union", "enum") or "typedef" in text:
        return Meaning.TYPE
    return Meaning.CONSTANT if {"const", "constexpr"} & set(text) else Meaning.UNKNOWN


def _enumerators(tokens: Tokens) -> list[str]:
    text = words(tokens)
    if text[:1] != ["enum"] or "{" not in text:
        return []
    inside = tokens[text.index("{") + 1 : past_group(tokens, text.index("{")) - 1]
    return [word for i, word in outer(inside) if i == 0 or inside[i - 1].text == ","]
