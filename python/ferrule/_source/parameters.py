"""Turns each written parameter into the signature's. Faults are `ValueError`s with the cause."""

from ferrule._signature import dtypes
from ferrule._signature.dims import parse_dims
from ferrule._signature.model import (
    ArrayParam,
    ContextParam,
    Element,
    Expression,
    Generic,
    IndexParam,
    Param,
    StaticParam,
    TeamParam,
    TypeParam,
    Value,
    ValueParam,
)
from ferrule._source import literals, names, types
from ferrule._source.syntax import Head, Parameter
from ferrule._source.tokens import Tokens, past_group, spell, word_at, words
from ferrule._source.types import Scope, Type


def template_parameter(written: Parameter, head: Head, scope: Scope) -> TypeParam | ValueParam:
    if not written.name:
        raise ValueError("a template parameter needs a name; constrain types with `requires`")
    if not written.type or _is_concept(written, head, scope):
        element = types.element(written.default, scope) if written.default else None
        return TypeParam(written.name, element)
    found = types.resolve(written.type, scope)
    plain = isinstance(found.element, str) and not found.wrapper and not found.reference
    if not plain or not str(found.element).startswith(("bool", "int", "uint", "float")):
        raise ValueError(
            f"a template value must be a bool, an integer or a float, got `{spell(written.type)}`"
        )
    default = _default(written.default, found.element, scope)
    return ValueParam(written.name, str(found.element), default)


def _is_concept(written: Parameter, head: Head, scope: Scope) -> bool:
    """Whether `X T` is a constrained type, and not a value of the type `X`."""
    text = words(written.type)
    path = names.read_path(text[: text.index("<")] if "<" in text else text)
    entity = names.look_up(path, scope.place) if path else None
    if entity is not None:
        return entity == names.Opaque(concept=True)
    # For a library's concept, the use tells: no parameter's type can be made from a value.
    return any(written.name in words(param.type) for param in head.params)


def parameter(written: Parameter, scope: Scope) -> Param:
    found = types.resolve(written.type, scope)
    if not found.wrapper:
        return _static(written, found, scope)
    if written.default:
        raise ValueError(f"only a static value can have a default, and this is {found.wrapper}")
    name = written.name or f"_{found.wrapper.lower()}"
    if found.wrapper == "Team":
        return TeamParam(name)
    if found.wrapper == "Context":
        if not found.reference:
            raise ValueError("a Context cannot be copied; write `Context&`")
        return ContextParam(name)
    try:
        dims, whole_batch = parse_dims(found.dims)
    except ValueError as error:
        raise ValueError(f'in the dims "{found.dims[:100]}": {error}') from None
    if found.wrapper == "Index":
        if whole_batch:
            raise ValueError("the dims of an Index cannot start with '...'")
        return IndexParam(name, dims)
    role = types.ROLES[found.wrapper]
    return ArrayParam(written.name, role, found.element, dims, whole_batch, found.long_long)


def _static(written: Parameter, found: Type, scope: Scope) -> StaticParam:
    element = found.element
    if found.reference and not found.const:
        raise ValueError(
            f"`{spell(written.type)}` is a reference that is not const; "
            "write Out<T> or InOut<T> for a result, or pass a static value by value"
        )
    if element.complex if isinstance(element, Generic) else element.startswith(("complex", "void")):
        raise ValueError(
            f"a static value must be a bool, a real number or a std::string_view, got "
            f"`{spell(written.type)}`; take it as an In<...>, or as two real numbers"
        )
    return StaticParam(written.name, element, _default(written.default, element, scope))


def _default(tokens: Tokens, element: Element, scope: Scope) -> Value | Expression | None:
    if not tokens:
        return None
    if isinstance(element, Generic):
        inner = _uncast(tokens, element.name)
        if scope.depends(inner):
            return Expression(spell(tokens))
        number = literals.number(inner) if inner else 0
        return scope.oracle.value_of(inner, scope.place, None) if number is None else number
    if scope.depends(tokens):
        return Expression(spell(tokens))
    literal = literals.string(tokens) if element == dtypes.STRING else literals.number(tokens)
    plain = literals.converted(literal, element)
    if plain is not None:
        return plain
    return literals.converted(scope.oracle.value_of(tokens, scope.place, element), element)


def _uncast(tokens: Tokens, name: str) -> Tokens:
    """`x`, from `T(x)`, `T{x}`, `static_cast<T>(x)` or `(T)x`."""
    text = words(tokens)
    for cast in ([name], ["static_cast", "<", name, ">"]):
        opens = text[: len(cast)] == cast and word_at(tokens, len(cast)) in ("(", "{")
        if opens and past_group(tokens, len(cast)) == len(tokens):
            return tokens[len(cast) + 1 : -1]
    if text[:3] == ["(", name, ")"] and literals.number(tokens[3:]) is not None:
        return tokens[3:]
    return tokens
