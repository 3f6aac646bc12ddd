"""What the names of a kernel stand for while it is turned into steps."""

import contextlib
import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from ferrule._derivatives.reversal.steps import (
    AD,
    Array,
    Define,
    Element,
    Step,
    Storage,
    Value,
    Variable,
)
from ferrule._lanes import tree
from ferrule._lanes.tree import Local, Unsupported
from ferrule._source.tokens import Token

_VARIABLE = re.compile(r"\bferrule_v\d+\b")
_WORD = re.compile(r'"(?:\\.|[^"\\])*"|(?:::|\.)\s*\w+|\w+')
_MAX_VARIABLES = 3000


@dataclass(frozen=True)
class Scalar:
    """`variable` is set only if the kernel assigns to it."""

    local: Local
    value: Value
    variable: Variable | None = None


@dataclass(frozen=True)
class Items:
    """A local array, with a variable for each element."""

    local: Local
    items: tuple["Binding", ...]


@dataclass(frozen=True)
class Point:
    local: Local
    coordinates: tuple[Value, ...]


@dataclass(frozen=True)
class Closure:
    function: tree.Function
    scope: "Scope"


class Team:
    pass


Binding: TypeAlias = Scalar | Items | Point | Closure | Team | Array | Element
# A word is a type or a constant. Each gets a name of its own, as all are declared side by side.
Scope: TypeAlias = Mapping[Local | str, Binding | Value | None]


class Assigned(Exception):
    """A variable is not constant, or an array's indices are not. The translation starts again."""

    def __init__(self, local: Local) -> None:
        super().__init__(local.name)
        self.local = local


class Indexed(Assigned):
    """It is an array."""


@dataclass(frozen=True)
class Findings:
    """What earlier tries have raised."""

    assigned: set[Local] = field(default_factory=set)
    indexed: set[Local] = field(default_factory=set)


class Builder:
    """Collects steps, and the declarations of types and constants that go before them."""

    def __init__(self, token: Token) -> None:
        self.token = token
        self.scope: Scope = {}
        self.steps: list[Step] = []
        self.declarations: list[str] = []
        self.tested: set[Storage] = set()  # What helpers that are not inlined may branch on.
        self._numbers = itertools.count()

    def fresh(self, stem: str) -> str:
        number = next(self._numbers)
        if number > _MAX_VARIABLES:
            raise Unsupported("it is too long", self.token)
        return f"ferrule_{stem}{number}"

    def bind(self, key: Local | str, meaning: Binding | Value) -> None:
        self.scope = {**self.scope, key: meaning}
        if isinstance(key, Local):  # A type may mention it only if it is a known number.
            known = isinstance(meaning, Scalar) and meaning.value.constant is not None
            word = Value(str(meaning.value.constant)) if isinstance(meaning, Scalar) else None
            self.scope = {**self.scope, key.name: word if known else None}

    @contextlib.contextmanager
    def within(self, scope: Scope) -> Iterator[None]:
        outer, self.scope = self.scope, scope
        yield
        self.scope = outer

    @contextlib.contextmanager
    def collecting(self) -> Iterator[list[Step]]:
        outer, self.steps = self.steps, []
        yield self.steps
        self.steps = outer

    def spell(self, text: str) -> str:
        """The user's text for a type or a constant, in the words of the generated code."""

        def word(match: re.Match[str]) -> str:
            found = self.scope.get(match[0], Value(match[0]))
            if not isinstance(found, Value):
                raise Unsupported(f"a type mentions `{match[0]}`", self.token)
            return found.text

        if "decltype" in text:
            raise Unsupported("it uses `decltype`", self.token)
        return _WORD.sub(word, text)

    def variable(self, type_text: str, *, active: bool, mutable: bool = False) -> Variable:
        made = Variable(self.fresh("v"), active, mutable)
        self.declarations.append(f"using {made.type} = {AD}::Object<{type_text}>;")
        return made

    def define(self, type_text: str, value: Value, *, active: bool, mutable: bool) -> Variable:
        made = self.variable(type_text, active=active, mutable=mutable)
        self.steps.append(Define(made, "{0}", (value,)))
        return made


def type_of(text: str) -> str:
    """That of an expression, in words that hold outside the scopes of its variables."""
    anywhere = _VARIABLE.sub(lambda match: f"::std::declval<{match[0]}_t&>()", text)
    return f"::std::remove_cvref_t<decltype({anywhere})>"


def number_in(array: Array) -> str:
    return array.local or f"{AD}::Number<decltype({array.name})>"
