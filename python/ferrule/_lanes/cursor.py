"""Steps through a function's tokens, and reads its names and types.

C++ cannot be parsed without knowing which names are types: `(a) - b`, `a < b > (c)` and `a * b;`
each have two readings. A general parser guesses, and here a wrong guess would be a wrong result.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from ferrule._lanes.scopes import BUILTIN_TYPES, Globals, Meaning
from ferrule._lanes.tree import Local, Unsupported
from ferrule._source.tokens import Token, Tokens, past_group, spell, template_arguments, word_at

_JOINED = frozenset("++ -- += -= *= /= %= &= |= ^= >= >> >>= <<=".split())  # noqa: SIM905
_ALTERNATIVES = {"and": "&&", "or": "||", "not": "!", "xor": "^"}
_TEMPLATES = ("numeric_limits", "In", "Out", "InOut", "Sum", "Index", "Complex")


@dataclass(frozen=True)
class Name:
    token: Token
    path: list[str]
    qualified: str
    template: str  # The arguments of its last part, with their brackets.
    meaning: Meaning | Local

    @property
    def text(self) -> str:
        return self.qualified + self.template


@dataclass(frozen=True)
class Type:
    text: str
    const: bool


class Cursor:
    def __init__(self, tokens: Tokens, names: Globals, position: int) -> None:
        """`position` is where the function lies in the source."""
        self.tokens, self.names, self.position = tokens, names, position
        self.at = 0
        self.scopes: list[dict[str, Meaning | Local]] = [{}]
        # For each lambda that is open, the number of scopes around it and what it captures.
        self.lambdas: list[tuple[int, list[Local]]] = []

    @property
    def token(self) -> Token:
        return self.tokens[min(self.at, len(self.tokens) - 1)]

    def peek(self, ahead: int = 0) -> str:
        return word_at(self.tokens, self.at + ahead)

    def take(self) -> Token:
        if self.at >= len(self.tokens):
            raise self.unexpected()
        self.at += 1
        return self.tokens[self.at - 1]

    def accept(self, word: str) -> bool:
        found = self.peek() == word
        self.at += found
        return found

    def expect(self, word: str) -> None:
        if not self.accept(word):
            raise self.unexpected()

    def unexpected(self) -> Unsupported:
        return Unsupported(f"lanes do not know this use of `{self.token.text}`", self.token)

    def operator(self) -> tuple[str, int]:
        """The operator that comes next, and its number of tokens."""
        for count in (3, 2):
            run = self.tokens[self.at : self.at + count]
            text = "".join(token.text for token in run)
            if len(run) == count and text in _JOINED and not any(t.spaced for t in run[1:]):
                return text, count
        return _ALTERNATIVES.get(self.peek(), self.peek()), 1

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        self.scopes.append({})
        yield
        self.scopes.pop()

    def declare(self, token: Token, meaning: Meaning | Local) -> None:
        if not token.text.isidentifier():
            raise Unsupported(f"lanes do not know this use of `{token.text}`", token)
        self.scopes[-1][token.text] = meaning

    def find(self, name: str) -> Meaning | Local | None:
        return next((scope[name] for scope in reversed(self.scopes) if name in scope), None)

    def use(self, local: Local) -> None:
        local.last_use = self.at
        for depth, captured in self.lambdas:
            if not any(scope.get(local.name) is local for scope in self.scopes[depth:]):
                local.captured = True
                captured.append(local)

    def verbatim(self, end: int) -> str:
        """The text up to `end`, which is a type or a constant expression."""
        tokens, self.at = self.tokens[self.at : end], end
        for token in tokens:
            if isinstance(found := self.find(token.text), Local):
                found.in_type = token
            elif found is None and self.names.declared(token.text):
                self.names.meaning([token.text], self.position, token)
        return spell(tokens)

    def group(self) -> str:
        """The brackets that come next, as `verbatim` gives them."""
        return self.verbatim(past_group(self.tokens, self.at))

    def name(self) -> Name:
        token, path, qualified = self.token, list[str](), "::" * self.accept("::")
        while True:
            word = self.take().text
            if not word.isidentifier():
                self.at -= 1
                raise self.unexpected()
            path.append(word)
            qualified += word
            own = self.find(word) if qualified == word else None
            template = self._template_arguments() if not own and self._is_template(word) else ""
            if not self.accept("::"):
                meaning = own or self.names.meaning(path, self.position, token)
                return Name(token, path, qualified, template, meaning)
            qualified += f"{template}::"

    def _is_template(self, word: str) -> bool:
        if own := self.names.declared(word):
            return any(e.is_template or e.meaning is Meaning.HELPER for e in own)
        return word in _TEMPLATES or word.endswith(("_t", "_v")) or word in ("min", "max", "clamp")

    def _template_arguments(self) -> str:
        if self.peek() != "<":
            return ""
        found = template_arguments(self.tokens, self.at)
        if not found:
            raise self.unexpected()
        return self.verbatim(found[1])

    def type(self) -> Type | None:
        """Reads a type, if one comes next."""
        start, parts, const = self.at, list[str](), False
        while True:
            word = self.peek()
            if word == "const":
                const = self.accept(word)
            elif word in BUILTIN_TYPES and set(parts) <= BUILTIN_TYPES:
                parts.append(self.take().text)
            elif parts:
                return Type(" ".join(parts), const)
            elif word == "decltype" and self.peek(2) != "auto":
                parts.append(self.take().text + self.group())
            elif self.accept("typename"):
                parts.append(f"typename {self.name().text}")
            elif (word.isidentifier() or word == "::") and (
                name := self.name()
            ).meaning is Meaning.TYPE:
                parts.append(name.text)
            else:
                self.at = start
                return None
