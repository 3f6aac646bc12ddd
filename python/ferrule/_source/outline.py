"""Walks the statements of every namespace, recording names and finding functions.

It steps over bodies by counting brackets, so nothing inside one can mislead it.
"""

from dataclasses import dataclass

from ferrule._errors import CompileError
from ferrule._source import names
from ferrule._source.expansion import MARKERS
from ferrule._source.names import Alias, Namespace, Opaque, Place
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


def functions_in(tokens: Tokens) -> list[Function]:
    functions = []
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
        if not marker and _record_name(head, place):
            pass
        elif function := _function(head, place, tokens[start], marker, has_block):
            functions.append(function)
        start = end
    return functions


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


def _record_name(head: Tokens, place: Place) -> bool:
    """Records the names of types and namespaces that `head` declares, if it is of that kind."""
    template, rest = _split_template(head)
    text = words(rest)
    namespace, position = place.namespace, place.position
    match text:
        case ["using", "namespace", *target]:
            if isinstance(used := _entity(target, place), Namespace):
                namespace.directives.append((position, used))
        case ["namespace", name, "=", *target]:
            namespace.declare(name, position, _entity(target, place))
        case ["using", name, "=", *_]:
            parameters = tuple(map(_alias_parameter, template))
            variadic = any("..." in words(parameter) for parameter in template)
            alias = Opaque() if variadic else Alias(rest[3:], place, parameters)
            namespace.declare(name, position, alias)
        case ["using", *listed]:
            for target in map(str.split, " ".join(listed).split(",")):
                if target:
                    namespace.declare(target[-1], position, _entity(target, place))
        case ["concept", name, *_]:
            namespace.declare(name, position, Opaque(concept=True))
        case _ if "typedef" in text:
            _record_typedef([token for token in rest if token.text != "typedef"], place)
        case [key, *after] if key in _CLASS_KEYS and "(" not in after:
            name = next((word for word in after if word not in _CLASS_KEYS), ":")
            namespace.declare(name, position, Opaque())
        case _:
            return False
    return True


def _entity(target: list[str], place: Place) -> names.Entity:
    path = names.read_path(target)
    return (names.look_up(path, place) if path else None) or Opaque()


def _alias_parameter(tokens: Tokens) -> tuple[str, Tokens]:
    equals = next((index for index, word in outer(tokens) if word == "="), len(tokens))
    return word_at(tokens, equals - 1), tokens[equals + 1 :]


def _record_typedef(tokens: Tokens, place: Place) -> None:
    ends, depth = [], 0
    for index, word in outer(tokens):
        depth += (word == "<") - (word == ">")
        if word == "," and depth == 0:
            ends.append(index)
    for end in (*ends, len(tokens)):
        name = word_at(tokens, end - 1)
        if name.isidentifier() and name not in _BUILTIN_WORDS:
            alias = Opaque() if ends else Alias(tokens[:-1], place)
            place.namespace.declare(name, place.position, alias)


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
