"""Walks the statements of every namespace, recording names and finding functions.

It steps over bodies by counting brackets, so nothing inside one can mislead it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from ferrule._errors import CompileError
from ferrule._source import names
from ferrule._source.expansion import MARKERS
from ferrule._source.names import Alias, Entity, Namespace, Opaque, Place
from ferrule._source.tokens import (
    MAX_NESTING,
    Token,
    Tokens,
    outer,
    past_group,
    template_arguments,
    without_attributes,
    word_at,
    words,
)

_CLASS_KEYS = ("struct", "class", "union", "enum")
_BUILTIN_WORDS = ("int", "long", "short", "char", "unsigned", "signed", "float", "double", "bool")
_NOT_FUNCTIONS = ("decltype", "requires", "noexcept", "sizeof", "static_assert", "void", "auto")


@dataclass(frozen=True)
class Function:
    """One declaration or definition of a function, which may be an op."""

    name: str
    place: Place
    head: Tokens  # All before the body, less attributes.
    start: Token
    marker: Token | None
    defined: bool


@dataclass(frozen=True)
class Statement:
    """One statement of a namespace."""

    tokens: Tokens
    place: Place
    declares: Sequence[str]
    function: Function | None


def statements_in(tokens: Tokens) -> list[Statement]:
    statements = []
    open_blocks = [names.global_namespace()]
    start = 0
    while start < len(tokens):
        if tokens[start].text == "}":
            open_blocks = open_blocks[:-1] or open_blocks
            start += 1
            continue
        place = Place(open_blocks[-1], start)
        stop = _head_end(tokens, start)
        head = without_attributes(tokens[start:stop])
        has_block = word_at(tokens, stop) == "{"
        if has_block and (inner := _opened(head, place)):
            open_blocks.append(inner)
            start = stop + 1
            continue
        end = stop if word_at(tokens, stop) == "}" else past_group(tokens, stop)
        marker = _marker(head, tokens[stop:end])
        declared, function = None if marker else _types_declared(head, place), None
        if declared is None:
            function = _function(head, place, tokens[start], marker, has_block)
            declared = {
                name: Opaque() for name in ([function.name] if function else _variables(head))
            }
        for name, entity in declared.items():
            (function.place if function else place).namespace.declare(name, start, entity)
        statements.append(Statement(tokens[start:end], place, list(declared), function))
        start = end
    return statements


def _head_end(tokens: Tokens, start: int) -> int:
    """The index of the `;` or of the body's `{` that ends the statement's head."""
    is_alias = in_requires = False
    for index, word in outer(tokens, start):
        before = word_at(tokens, index - 1)
        is_alias = is_alias or word in ("using", "typedef")
        in_requires = in_requires or (word == "requires" and before in ("requires", "&&", "||"))
        if word in (";", "}"):
            return index
        if word == "{":
            in_template = word_at(tokens, past_group(tokens, index)) in (",", ">")
            if not (is_alias or in_requires or in_template):
                return index
            in_requires = False
    return len(tokens)


def _opened(head: Tokens, place: Place) -> Namespace | None:
    """The namespace that the block after `head` belongs to, if it holds declarations."""
    text = words(head)
    if len(text) == 2 and text[0] == "extern" and text[1].startswith('"'):
        return place.namespace
    if "namespace" not in text[:2]:
        return None
    namespace, inline = place.namespace, False
    parts = [word for word in text if word not in ("namespace", "::")]
    for word in parts if set(parts) - {"inline"} else [*parts, ""]:
        if word != "inline":
            namespace = namespace.child(word, place.position, inline)
            if len(namespace.chain()) > MAX_NESTING:
                raise CompileError(
                    f"{head[0].place}: namespaces nest deeper than the limit of {MAX_NESTING}"
                )
        inline = word == "inline"
    return namespace


def _marker(head: Tokens, body: Tokens) -> Token | None:
    if inside := next((token for token in body if token.text in MARKERS), None):
        raise CompileError(
            f"{inside.place}: {inside.text} is inside a class or a function, but an op must be a "
            "free function; move it out, or mark a helper with FERRULE_INLINE"
        )
    markers = [token for token in head if token.text in MARKERS]
    if len(markers) > 1:
        raise CompileError(
            f"{markers[1].place}: expected one marker, got {' and '.join(words(markers))}"
        )
    return markers[0] if markers else None


def _split_template(head: Tokens) -> tuple[list[Tokens], Tokens]:
    if words(head[:2]) == ["template", "<"] and (found := template_arguments(head, 1)):
        return found[0], head[found[1] :]
    return [], head


def _types_declared(head: Tokens, place: Place) -> dict[str, Entity] | None:
    """The types and namespaces that `head` names, or `None` if it is another kind of statement."""
    template, rest = _split_template(head)
    text = words(rest)
    match text:
        case ["using", "namespace", *target]:
            if isinstance(used := _entity(target, place), Namespace):
                place.namespace.directives.append((place.position, used))
            return {}
        case ["namespace", name, "=", *target]:
            return {name: _entity(target, place)}
        case ["using", name, "=", *_]:
            if any("..." in words(parameter) for parameter in template):
                return {name: Opaque()}
            return {name: Alias(rest[3:], place, tuple(map(_alias_parameter, template)))}
        case ["using", *listed]:
            targets = filter(None, map(str.split, " ".join(listed).split(",")))
            return {target[-1]: _entity(target, place) for target in targets}
        case ["concept", name, *_]:
            return {name: Opaque(concept=True)}
        case _ if "typedef" in text:
            declarators = [token for token in rest if token.text != "typedef"]
            found = _variables(declarators)
            if found == words(declarators[-1:]):
                return {name: Alias(declarators[:-1], place) for name in found}
            return {name: Opaque() for name in found}
        case [key, *after] if key in _CLASS_KEYS and "(" not in after:
            name = next((word for word in after if word not in _CLASS_KEYS), "")
            return {name: Opaque()} if name.isidentifier() else {}
    return None


def _variables(head: Tokens) -> list[str]:
    """The names in a statement such as `const float a = 1, b[2]`."""
    found, depth, in_value = [], 0, False
    rest = _split_template(head)[1]
    for index, word in (*outer(rest), (len(rest), ",")):
        before = word_at(rest, index - 1)
        if depth <= 0 and word in ("=", ",", "["):
            qualified = word_at(rest, index - 2) == "::"
            if not in_value and before.isidentifier() and not qualified:
                found.append(before)
            in_value = word != ","
        depth += (word == "<" and before.isidentifier()) - (word == ">" and depth > 0)
    return [name for name in found if name not in (*_BUILTIN_WORDS, "const", "noexcept")]


def _entity(target: list[str], place: Place) -> Entity:
    path = names.read_path(target)
    return (names.look_up(path, place) if path else None) or Opaque()


def _alias_parameter(tokens: Tokens) -> tuple[str, Tokens]:
    equals = next((index for index, word in outer(tokens) if word == "="), len(tokens))
    return word_at(tokens, equals - 1), tokens[equals + 1 :]


def _function(
    head: Tokens, place: Place, start: Token, marker: Token | None, defined: bool
) -> Function | None:
    rest = _split_template(head)[1]
    if word_at(rest, 0) in ("template", "extern") and "template" in words(rest[:2]) and not marker:
        return None  # An explicit instantiation declares nothing new.
    path = _declared_path(rest)
    if not path:
        if marker:
            raise CompileError(
                f"{marker.place}: expected a named function after {marker.text}, "
                f"as in `{marker.text} void name(In<float> x, Out<float> y) {{ ... }}`"
            )
        return None
    if len(path) > 1:
        owner = names.look_up(path[:-1], place)
        if not isinstance(owner, Namespace):
            if marker:
                raise CompileError(
                    f"{marker.place}: {'::'.join(path)} is a member of a class, "
                    "but an op must be a free function"
                )
            return None
        place = Place(owner, place.position)
    return Function(path[-1], place, head, start, marker, defined)


def _declared_path(tokens: Tokens) -> list[str] | None:
    """The qualified name that comes before the parameter list."""
    name_end = skip = 0
    for index, word in outer(tokens):
        if index < skip:
            continue
        if word in ("=", "operator"):
            return None
        if word == "<" and (arguments := template_arguments(tokens, index)):
            skip = arguments[1]
        elif word == "(" and name_end and tokens[name_end - 1].text not in _NOT_FUNCTIONS:
            first = name_end - 1
            while word_at(tokens, first - 1) == "::":
                qualifier = word_at(tokens, first - 2)
                first -= 1 if qualifier in _NOT_FUNCTIONS or first < 2 else 2
            return names.read_path(words(tokens[first:name_end]))
        else:
            name_end = index + 1 if word.isidentifier() else 0
    return None
