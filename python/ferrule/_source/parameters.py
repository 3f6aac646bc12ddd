"""Turns each written parameter into the signature's. Faults are `ValueError`s with the cause."""

import re
from dataclasses import replace

import numpy as np

from ferrule._signature import dtypes, model
from ferrule._signature.dims import parse_dims
from ferrule._signature.model import ArrayParam, Form, Role, StaticParam
from ferrule._source import oracle
from ferrule._source.heads import Written
from ferrule._source.oracle import DECLARED, split
from ferrule._source.types import Scope, each

_COLLECTIONS = {"Max": Form.MAX, "Min": Form.MIN, "List": Form.LIST}


def template_parameter(written: Written, scope: Scope) -> model.TypeParam | model.ValueParam:
    if ":auto" in written.name:
        raise ValueError("expected a type, got `auto`; name a template parameter")
    if not written.name:
        raise ValueError("a template parameter needs a name; constrain types with `requires`")
    if not written.type:
        default = written.default and scope.number(scope.resolve(written.default))
        if default is None:
            raise ValueError(f"a type parameter is a type of number, got `{written.default}`")
        return model.TypeParam(written.name, default or None)
    found = _static(written, scope.ask(written.type).type or written.type, scope)
    if not found.choices and not re.match("bool|u?int|float", str(found.element)):
        raise ValueError(
            f"a template value must be a bool, an enum or a real number, got `{written.type}`"
        )
    return model.ValueParam(
        written.name, str(found.element), found.default, found.holds, found.choices
    )


def parameters(written: Written, scope: Scope) -> list[model.Param]:
    """One, or an array for each field of a struct."""
    whole = scope.resolve(written.type)
    spelled = re.sub(r"^const | ?&+$", "", whole)
    name, arguments = split(spelled)
    if spelled.endswith(("*", "]", "*const", "restrict")):
        raise ValueError(
            f"an op cannot take the pointer or array `{written.type}`; "
            'use In<T, "n"> or Out<T, "n"> for an array, and std::string_view for text'
        )
    if name == "std::optional":
        name, arguments = split(arguments[0].removeprefix("const "))
        if name != "ferrule::Parameter" or oracle.text(arguments[0]) != "In":
            raise ValueError("only an In can be optional; give a static value a default")
        if not re.fullmatch(r"|\{ *\}|.*nullopt", written.default):
            raise ValueError("an optional argument defaults to None; use value_or in the body")
        return [replace(p, optional=True) for p in _arrays(written, "In", arguments, scope)]
    if name not in ("ferrule::Parameter", "ferrule::Team", "ferrule::Context", "ferrule::Key"):
        if whole.endswith("&") and scope.number(spelled) is None and "string_view" not in name:
            return [_static(written, spelled, scope, whole)]
        if whole.endswith("&") and not whole.startswith("const "):
            raise ValueError(
                f"`{written.type}` is a reference that is not const; "
                "write Out<T> or InOut<T> for a result, or pass a static value by value"
            )
        return [_static(written, spelled, scope)]
    role = oracle.text(arguments[0]) if arguments else name.removeprefix("ferrule::")
    if written.default:
        raise ValueError(f"only a static value can have a default, and this is {role}")
    if role == "Context" and not whole.endswith("&"):
        raise ValueError("a Context cannot be copied; write `Context&`")
    if role in ("Team", "Context"):
        kind = model.TeamParam if role == "Team" else model.ContextParam
        return [kind(written.name or f"_{role.lower()}")]
    if role == "Key":
        role, arguments = "In", ["", spelled, ""]
    return [*_arrays(written, role, arguments, scope)]


def _arrays(written: Written, role: str, arguments: list[str], scope: Scope) -> list[ArrayParam]:
    spelled, text = arguments[1].removeprefix("const "), oracle.text(arguments[2])
    try:
        dims, whole_batch = parse_dims(text)
    except ValueError as error:
        raise ValueError(f'in the dims "{text[:100]}": {error}') from None
    if role == "Index":
        if whole_batch:
            raise ValueError("the dims of an Index cannot start with '...'")
        return [model.IndexParam(written.name or "_index", dims)]  # type: ignore[list-item]
    form = Form.KEY if spelled == "ferrule::Key" else _COLLECTIONS.get(role, Form.PLAIN)
    return [
        ArrayParam(
            written.name + leaf.path,
            Role.SUM if role in _COLLECTIONS else Role(role),
            leaf.element,
            dims + leaf.dims,
            whole_batch,
            leaf.long_long,
            form=form,
            holds=scope.pattern(spelled) if leaf.path or leaf.dims else "",
            inner=len(leaf.dims),
        )
        for leaf in scope.leaves(spelled)
    ]


def _static(written: Written, spelled: str, scope: Scope, reference: str = "") -> StaticParam:
    element = scope.number(spelled)
    if re.fullmatch(r"std::(\w+::)?(basic_string_view<char\b.*|string_view)", spelled):
        element = dtypes.STRING
    elif element is None and (enum := scope.ask(f"::{spelled}")).kind == "enum":
        return _choice(written, f"::{spelled}", enum.members, scope)
    elif reference and not written.default:
        form = Form.OBJECT if reference.startswith("const ") else Form.CHANGED_OBJECT
        return StaticParam(written.name, "uint64", holds=scope.pattern(spelled), form=form)
    if element is None or "omplex" in str(element):
        raise ValueError(
            "a static value must be a bool, a real number, an enum or a std::string_view, got "
            f"`{written.type}`; take it as an In<...>, or an object as a const reference"
        )
    return StaticParam(written.name, element, _default(written, element, scope))


def _choice(written: Written, spelled: str, members: list[str], scope: Scope) -> StaticParam:
    """Python has an enumerator's name."""
    given = [*(f"{spelled}::{member}" for member in members), *filter(None, [written.default])]
    scope = _at_default(written, scope)
    values = each(lambda text: _constant("Integer", spelled, text, scope), given)
    if written.default and (scope.depends(written.default) or values[-1] not in values[:-1]):
        raise ValueError(f"its default must be one of {', '.join(members)}")
    choices = tuple((m, oracle.numbers(v)[0]) for m, v in zip(members, values, strict=False))
    default = members[values.index(values[-1])] if written.default else None
    return StaticParam(written.name, dtypes.STRING, default, scope.pattern(spelled[2:]), choices)


def _constant(kind: str, spelled: str, text: str, scope: Scope) -> str:
    """Empty if it is not constant. The builtin lets Clang take a `const float` too."""
    value = f"{DECLARED}::as<{spelled}>({text})"
    if kind == "Text":
        return scope.ask(f"{DECLARED}::Bytes<{DECLARED}::Text<{value}.size() + 1>({value})>").type
    value = f"{DECLARED}::{'bits' if kind == 'Real' else 'whole'}({value})"
    folded = f"__builtin_constant_p({value}) ? {value} : throw 0"
    return scope.ask(f"{DECLARED}::Numbers<({folded})>").type


def _at_default(written: Written, scope: Scope) -> Scope:
    return replace(scope, head=replace(scope.head, gap=written.gap))


def constants(written: Written, scope: Scope) -> list[str]:
    """Its default as text, as a float and as an integer, where it is each. It needs no type yet."""
    value, spelled, scope = written.default, written.type, _at_default(written, scope)
    if scope.depends(spelled):  # The number is kept, and converted once the type is known.
        name = re.escape(re.sub(r"\bconst\b|[ &]", "", spelled))
        cast = rf"(?:{name}|static_cast<{name}>) ?[({{]([^(){{}}]*)[)}}]"
        found = re.fullmatch(rf"{cast}|\({name}\) ?([\w.+-]+)", value)
        value, spelled = (found[1] or found[2] or "0") if found else value, "long double"
    is_doubtful = scope.head.doubts and re.search(r"(?<![\w.])[^\W\d]", value)
    if not (value and spelled) or scope.depends(value) or is_doubtful:
        return ["", "", ""]
    return each(lambda kind: _constant(kind, spelled, value, scope), ("Text", "Real", "Integer"))


def _default(
    written: Written, element: model.Element, scope: Scope
) -> model.Value | model.Expression | None:
    text, (string, real, whole) = written.default, constants(written, scope)
    if not text:
        return None
    if not (string if element == dtypes.STRING else real):
        if written.rival:  # It would be evaluated at the end of the source.
            raise ValueError(
                f"its default is no constant, and {written.rival} is declared anew after it; "
                "rename one, or move that declaration above the op"
            )
        return model.Expression(text)
    if element == dtypes.STRING:
        return oracle.text(string)
    if element == "float32":
        # The shortest number that stands for this float: 1e-06, not 9.999999974752427e-07.
        return float(str(np.float32(oracle.real(real))))
    if element in dtypes.FLOATS or not whole or str(oracle.real(real)) == "-0.0":
        return oracle.real(real)
    (number,) = oracle.numbers(whole)
    if float(number) != oracle.real(real):
        return oracle.real(real)
    return bool(number) if element == "bool" else number
