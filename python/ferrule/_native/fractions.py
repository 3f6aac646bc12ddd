"""Asks Clang whether an integer, as a type parameter of an op, would lose a fraction.

It compares two instances. What converts a float to the integer in one, and is gone when the
parameter is `float`, is the parameter's doing. `int steps = sqrt(x.size())` is in both.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from ferrule._native import conversions, defaults
from ferrule._programs.instance import Pending
from ferrule._signature.model import Expression, Generic, Kind, Signature
from ferrule._source import Source, expansion, tree
from ferrule._source.expansion import Expansion
from ferrule._source.tree import Node
from ferrule._source.types import BUILTINS

# It stands for every integer type. Little other code uses it, so most ops need one look.
_INTEGER = "long long"
_GENERATED = "the instantiation"
_ERROR = re.compile(r":1:(\d+): (?:fatal )?error: (.*)")
_REQUEST = re.compile(r":1:(\d+): note: (.*) requested here")


class _Conversion(NamedTuple):
    type: str
    place: str
    is_own: bool


@dataclass(frozen=True)
class _Reading:
    conversions: list[_Conversion]
    errors: dict[str, str]  # By place. Those that every instance has are Clang's own trouble.
    unread: list[str]  # The errors that keep Clang from a template of the op's that has floats.

    def to(self, integer: str) -> Counter[_Conversion]:
        return Counter(each for each in self.conversions if each.type == integer)

    def suspects(self, integer: str) -> Counter[_Conversion]:
        """The user's own code may derive other integer types from the parameter."""
        return Counter(c for c in self.conversions if c.type == integer or c.is_own)


def needs_float(
    source: Source, op: Signature, name: str, arguments: Pending, given_float: bool
) -> bool:
    """As `Definition.needs_float`. Raises `TypeError` where no type would keep the fraction."""
    passes = expansion.passes(source, is_portable=op.kind is Kind.KERNEL)
    return any(_loses(sides, op, name, arguments, given_float) for sides in passes)


def _loses(
    sides: list[Expansion], op: Signature, name: str, arguments: Pending, given_float: bool
) -> bool:
    def read(cxx_type: str) -> _Reading:
        return _read(sides, op, _instance(op, arguments, name, cxx_type))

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
        if given_float or is_for_floats or whole.suspects(integer) - real.suspects(integer):
            return True
        if whole.unread:
            raise TypeError(
                f"{op.name}: {name} is {arguments[name]}, and Clang cannot tell whether that loses "
                f"a fraction ({whole.unread[0]}); pass floats, or to keep integers, declare "
                f"std::integral {name}, or pass {name}="
            )
        return False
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


def _read(sides: list[Expansion], op: Signature, instance: str) -> _Reading:
    found, errors, unread = [], {}, []
    for side in sides:
        text = side.one_line()
        take = partial(_take, side, op.name)
        (lost, spans), log = tree.read(side.job, text + instance.encode(), take, bodies=True)
        for name, at in lost:
            place = side.where(at) if at < len(text) else _GENERATED
            found.append(_Conversion(name, place, side.place(at)[0] in side.own_files))
        for column, error in _ERROR.findall(log):
            at = int(column) - 1
            errors[side.where(at) if at < len(text) else _GENERATED] = error
        faults = ((int(at) - 1, why) for at, why in _ERROR.findall(log) + _REQUEST.findall(log))
        within = (each for each in faults if any(a <= each[0] <= b for a, b in spans))
        unread.append([f"{side.where(at)}: {why}" for at, why in within])
    return _Reading(found, errors, min(unread, key=len))


def _take(side: Expansion, name: str, root: Node) -> tuple[Any, list[tuple[int, int]]]:
    """The conversions, and the spans of the templates that the op names, if it leads to a float."""
    declared = {node: side.text[slice(*node.span)] for node in _own(side, root)}
    words, reached = {name}, dict[Node, bytes]()
    while more := [n for n in declared if n not in reached and n.name in words]:
        reached |= {node: re.sub(rb'".*?"', b"", declared[node]) for node in more}
        words.update(re.findall(r"\w+", b" ".join(reached.values()).decode(errors="replace")))
    generic = [node.span for node, text in reached.items() if re.search(rb"template|auto", text)]
    return conversions.find(root), generic * any(map(conversions.FLOAT.search, reached.values()))


def _own(side: Expansion, scope: Node) -> Iterator[Node]:
    for node in filter(side.is_own, scope.children):
        yield from _own(side, node) if node.kind in tree.SCOPES else [node]
