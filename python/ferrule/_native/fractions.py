"""Asks Clang whether an integer, as a type parameter of an op, would lose a fraction.

It compares two instances. What converts a float to the integer in one, and is gone when the
parameter is `float`, is the parameter's doing. `int steps = sqrt(x.size())` is in both.
"""

import re
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from ferrule._native import conversions, defaults
from ferrule._programs.instance import Pending
from ferrule._signature.model import Expression, Generic, Signature
from ferrule._source import Source, expansion, tree
from ferrule._source.types import BUILTINS

# It stands for every integer type. Little other code uses it, so most ops need one look.
_INTEGER = "long long"
_GENERATED = "the instantiation"
# Thrust misses the algorithms that were hidden from it, whatever the type.
_ERROR = re.compile(r":1:(\d+): (?:fatal )?error: (?!.*unimplemented for this system)(.*)")


class _Conversion(NamedTuple):
    type: str
    place: str
    is_own: bool


@dataclass(frozen=True)
class _Reading:
    conversions: list[_Conversion]
    errors: dict[str, str]  # By place. Those that every instance has are Clang's own trouble.

    def to(self, integer: str) -> Counter[_Conversion]:
        return Counter(each for each in self.conversions if each.type == integer)

    def suspects(self, integer: str) -> Counter[_Conversion]:
        """The user's own code may derive other integer types from the parameter."""
        return Counter(c for c in self.conversions if c.type == integer or c.is_own)


def needs_float(
    source: Source, op: Signature, name: str, arguments: Pending, given_float: bool
) -> bool:
    """As `Definition.needs_float`. Raises `TypeError` where no type would keep the fraction."""
    sides = expansion.sides(source)

    def read(cxx_type: str) -> _Reading:
        return _read(source, sides, _instance(op, arguments, name, cxx_type))

    integer, whole = _INTEGER, read(_INTEGER)
    if whole.errors:
        own = next(text for text, dtype in BUILTINS.items() if dtype == arguments[name])
        if (exact := read(own)).errors.keys() != whole.errors.keys():
            integer, whole = own, exact
    if not (whole.suspects(integer) or whole.errors or given_float):
        return False
    real = read("float")
    against_floats = {
        place: text for place, text in real.errors.items() if place not in whole.errors
    }
    if not against_floats:
        is_for_floats = real.errors.keys() < whole.errors.keys()
        return (
            given_float or is_for_floats or bool(whole.suspects(integer) - real.suspects(integer))
        )
    if integer == _INTEGER and whole.to(integer) and not _is_deliberate(against_floats):
        for lost in whole.to(integer) - read("long").to(integer):
            place, error = next(iter(against_floats.items()))
            raise TypeError(
                f"{op.name}: {name} is {arguments[name]}, which loses a fraction at "
                f"{lost.place}, and cannot be a float ({place}: "
                f"{error}); if that is meant, declare std::integral {name}, or pass {name}="
            )
    return False


def _is_deliberate(errors: dict[str, str]) -> bool:
    """The op's constraints fail where its address is taken."""
    return any(
        place == _GENERATED or text.startswith("static assertion") for place, text in errors.items()
    )


def _instance(op: Signature, arguments: Pending, name: str, cxx_type: str) -> str:
    """C++ that instantiates the op and its defaults, with `cxx_type` for the parameter `name`."""
    function = "::".join(("", *op.scope, op.name))
    body = [
        f"auto ferrule_op = &{function}<{', '.join(param.name for param in op.written_template)}>;"
    ]
    body += [
        f"{{ {name} ferrule_default = {param.default.text}; }}"
        for param in op.statics
        if param.element == Generic(name) and isinstance(param.default, Expression)
    ]
    members = " ".join(("static void use(auto) {", *body, "}"))
    use = f"void ferrule_use() {{ {'::'.join((*op.scope, 'FerruleScope'))}::use(0); }}"
    return defaults.in_scope(op, arguments, members, **{name: cxx_type}) + use


def _read(source: Source, sides: list[expansion.Expansion], instance: str) -> _Reading:
    own = {source.name, *(path for path, _ in source.snapshot.texts)}
    whole = _Reading([], {})
    for side in sides:
        text = side.one_line()
        found, log = tree.read(side.job, text + instance.encode(), conversions.find, bodies=True)
        for name, at in found:
            place = side.where(at) if at < len(text) else _GENERATED
            whole.conversions.append(_Conversion(name, place, side.place(at)[0] in own))
        for column, error in _ERROR.findall(log):
            at = int(column) - 1
            whole.errors[side.where(at) if at < len(text) else _GENERATED] = error
    return whole
