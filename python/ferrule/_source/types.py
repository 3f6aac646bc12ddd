"""Works out what the type of a parameter means, through namespaces and aliases."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ferrule._signature import dtypes
from ferrule._signature.model import Element, Generic, Role
from ferrule._source import literals, names
from ferrule._source.names import Alias, Place
from ferrule._source.probe import Oracle
from ferrule._source.tokens import Tokens, outer, spell, template_arguments, word_at, words

MAX_ALIAS_STEPS = 64

ROLES = {role.value: role for role in Role}

_INTEGER_WORDS = {"signed", "unsigned", "short", "long", "int", "char"}
_BUILTINS = {"bool": "bool", "float": "float32", "double": "float64", "void": "void"}
_SUPPORTED = (
    "bool, int8_t to uint64_t, half, bfloat16, float, double, Complex<float> or Complex<double>"
)


@dataclass(frozen=True)
class Type:
    wrapper: str = ""  # A role, "Index", "Team" or "Context"; empty for a plain value.
    element: Element = "void"
    dims: str = ""
    const: bool = False
    reference: bool = False
    long_long: bool = False


@dataclass(frozen=True)
class Scope:
    """Where a type is written, and what template parameters mean there."""

    place: Place
    oracle: Oracle
    type_params: frozenset[str] = frozenset()
    value_params: frozenset[str] = frozenset()
    # Inside an alias template, each parameter's argument and the scope that it was written in.
    bound: Mapping[str, tuple[Tokens, "Scope"]] = field(default_factory=dict)
    steps: int = 0

    def depends(self, tokens: Tokens) -> bool:
        """Whether `tokens` mention a template parameter."""
        parameters = self.type_params | self.value_params | self.bound.keys()
        return any(
            token.text in parameters and word_at(tokens, index - 1) not in ("::", ".", "->")
            for index, token in enumerate(tokens)
        )


class _NeedsCompiler(ValueError):
    """The type is beyond the text, and cannot be put to the compiler from where it is written."""


def resolve(tokens: Tokens, scope: Scope) -> Type:
    """Raises `ValueError` with the cause."""
    if scope.steps > MAX_ALIAS_STEPS:
        raise ValueError(f"its type nests deeper than the limit of {MAX_ALIAS_STEPS} aliases")
    core, const, reference = _unqualified(tokens)
    try:
        found = _named(core, replace(scope, steps=scope.steps + 1))
    except _NeedsCompiler:
        if scope.depends(core):
            raise
        found = None
    found = found or _asked(core, scope)
    # `const` on an alias of a reference does nothing.
    const = found.const or (const and not found.reference)
    return replace(found, const=const, reference=found.reference or reference)


def _unqualified(tokens: Tokens) -> tuple[Tokens, bool, bool]:
    dropped, depth = {}, 0
    for index, word in outer(tokens):
        depth += (word == "<") - (word == ">")
        if depth == 0 and word in ("const", "volatile", "&", "&&"):
            dropped[index] = word
        elif depth == 0 and word in ("*", "["):
            raise ValueError(
                f"an op cannot take the pointer or array `{spell(tokens)}`; "
                'use In<T, "n"> or Out<T, "n"> for an array, and std::string_view for text'
            )
    core = [token for index, token in enumerate(tokens) if index not in dropped]
    if not core or "auto" in words(core[-1:]):
        raise ValueError(f"expected a type, got `{spell(tokens)}`; name a template parameter")
    return core, "const" in dropped.values(), bool({"&", "&&"} & set(dropped.values()))


def _named(core: Tokens, scope: Scope) -> Type | None:
    text = words(core)
    if set(text) <= _INTEGER_WORDS:
        return Type(element=_integer(text), long_long=text.count("long") == 2)
    if len(text) == 1:
        if text[0] in _BUILTINS:
            return Type(element=_BUILTINS[text[0]])
        if text[0] in scope.type_params:
            return Type(element=Generic(text[0]))
        if text[0] in scope.bound:
            argument, outside = scope.bound[text[0]]
            return resolve(argument, replace(outside, steps=scope.steps))
    arguments: list[Tokens] = []
    end = text.index("<") if "<" in text else len(text)
    if end < len(text):
        arguments, after = template_arguments(core, end) or ([], 0)
        if after != len(text):
            return None
    path = names.read_path(text[text[0] in ("typename", "class", "struct") : end])
    entity = names.look_up(path, scope.place) if path and not scope.depends(core[:end]) else None
    if isinstance(entity, Alias):
        inside = Scope(entity.place, scope.oracle, steps=scope.steps)
        for index, (name, default) in enumerate(entity.parameters):
            given = (arguments[index], scope) if index < len(arguments) else (default, inside)
            inside = replace(inside, bound={**inside.bound, name: given})
        return resolve(entity.target, inside)
    return _known(entity, arguments, scope) if isinstance(entity, str) else None


def _integer(text: list[str]) -> str:
    if text == ["char"]:
        raise ValueError("char is signed on some machines and not on others; use int8_t or uint8_t")
    bits = 8 if "char" in text else 16 if "short" in text else 64 if "long" in text else 32
    return f"{'u' * ('unsigned' in text)}int{bits}"


def _known(name: str, arguments: list[Tokens], scope: Scope) -> Type:
    if name in ("Team", "Context"):
        return Type(name)
    if name == "Index" and len(arguments) == 1:
        return Type(name, dims=_dims(arguments[0], scope))
    if name in ROLES and len(arguments) in (1, 2):
        dims = _dims(arguments[1], scope) if arguments[1:] else ""
        long_long = resolve(arguments[0], scope).long_long
        return Type(name, element(arguments[0], scope), dims, long_long=long_long)
    if name == "Complex" and len(arguments) == 1:
        part = element(arguments[0], scope)
        if isinstance(part, Generic) and not part.complex:
            return Type(element=Generic(part.name, complex=True))
        if isinstance(part, str) and part in dtypes.COMPLEX_OF:
            return Type(element=dtypes.COMPLEX_OF[part])
        raise ValueError(f"expected Complex of float or double, got `{spell(arguments[0])}`")
    if name in dtypes.CXX_TYPES or name == dtypes.STRING:
        return Type(element=name)
    raise ValueError(f"{name} cannot take {len(arguments)} template arguments")


def element(tokens: Tokens, scope: Scope) -> Element:
    found = resolve(tokens, scope)
    if found.wrapper or found.reference or found.element == "void":
        raise ValueError(f"expected an element type ({_SUPPORTED}), got `{spell(tokens)}`")
    return found.element


def _dims(tokens: Tokens, scope: Scope) -> str:
    while len(tokens) == 1 and tokens[0].text in scope.bound:
        tokens, scope = scope.bound[tokens[0].text]
    text = literals.string(tokens)
    if text is not None:
        return text
    if not tokens or scope.depends(tokens):
        raise ValueError(f'expected dims as a string such as "n,m", got `{spell(tokens)}`')
    return str(scope.oracle.value_of(tokens, scope.place, dtypes.STRING))


def _asked(core: Tokens, scope: Scope) -> Type:
    if scope.depends(core):
        raise _NeedsCompiler(
            f"cannot tell what `{spell(core)}` is before the template's arguments are known; "
            "use a type parameter T itself, or Complex<T>"
        )
    answer = scope.oracle.type_of(core, scope.place)
    if answer == "qualified":
        raise ValueError(
            f"`{spell(core)}` is a const or reference type, which may hide an In or an Out; "
            "write the type itself, or an alias of it at namespace scope"
        )
    if answer not in (*dtypes.CXX_TYPES, dtypes.STRING, "void"):
        raise ValueError(
            f"the type `{spell(core)}` is not supported; an array is an In, Out, InOut, Sum or "
            f"Scratch of {_SUPPORTED}, and a static value is a bool, a number or a std::string_view"
        )
    return Type(element=answer)
