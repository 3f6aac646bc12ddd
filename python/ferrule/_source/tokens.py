"""Splits preprocessed C++ into tokens, and tokens into balanced groups."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from ferrule._errors import CompileError
from ferrule._source.expansion import Piece

MAX_NESTING = 200

STRING = (
    r'(?:u8|[uUL])?(?:R"(?P<fence>[^\s()\\]{0,16})\((?s:.*?)(?:\)(?P=fence)"|\Z)'
    r'|"(?:[^"\\\n]|\\(?s:.))*+"?)'
)
CHARACTER = r"(?:u8|[uUL])?'(?:[^'\\\n]|\\.)*+'?"
NUMBER = r"\.?\d(?:[eEpP][+-]|'?\w|\.)*+"
_NAME = r"(?:[\w$]|\\u[0-9a-fA-F]{4}|\\U[0-9a-fA-F]{8})++"
# `>` is always alone, as two may close two lists of template arguments.
_TOKEN = re.compile(
    rf"^#.*|\n|{STRING}\w*|{CHARACTER}|{NUMBER}|{_NAME}|::|->|\.\.\.|&&|\|\||<=>|<<|<%|%>|[<=!]=|\S",
    re.MULTILINE,
)
_UNIVERSAL = re.compile(r"\\u([0-9a-fA-F]{4})|\\U(000[0-9a-fA-F]{5})")
_DIGRAPHS = {"<%": "{", "%>": "}"}
OPENERS, CLOSERS = ("(", "[", "{"), (")", "]", "}")
_ATTRIBUTES = ("__attribute__", "__attribute", "__declspec", "alignas", "__launch_bounds__")
_NOISE = (
    "__extension__",
    "__restrict__",
    "__restrict",
    "__host__",
    "__device__",
    "__forceinline__",
)


class Token(NamedTuple):
    text: str
    file: str
    line: int
    spaced: bool  # Whether white space came before it.

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}"


Tokens: TypeAlias = Sequence[Token]


def tokenise(pieces: Iterable[Piece]) -> list[Token]:
    tokens, depth = [], 0
    for file, line, text in pieces:
        end = -1
        for match in _TOKEN.finditer(text):
            word = _DIGRAPHS.get(match[0], match[0])
            if word != "\n" and word[0] != "#":
                # GCC spells accented letters in names as escapes.
                if "\\" in word and '"' not in word and "'" not in word:
                    word = _UNIVERSAL.sub(lambda m: chr(int(m[1] or m[2], 16)), word)
                tokens.append(Token(word, file, line, match.start() != end))
                end = match.end()
                depth += (word in OPENERS) - (word in CLOSERS)
                if depth > MAX_NESTING:
                    raise CompileError(
                        f"{file}:{line}: brackets nest deeper than the limit of {MAX_NESTING}"
                    )
            line += word.count("\n")
    return tokens


def words(tokens: Tokens) -> list[str]:
    return [token.text for token in tokens]


def spell(tokens: Tokens) -> str:
    """The tokens as one line of source."""
    return "".join(" " * token.spaced + token.text for token in tokens).lstrip()


def word_at(tokens: Tokens, index: int) -> str:
    return tokens[index].text if 0 <= index < len(tokens) else ""


def past_group(tokens: Tokens, start: int) -> int:
    """The index after the bracket that closes the one at `start`, or the end."""
    depth = 0
    for index in range(start, len(tokens)):
        word = tokens[index].text
        depth += (word in OPENERS) - (word in CLOSERS)
        if depth <= 0:
            return index + 1
    return len(tokens)


def outer(tokens: Tokens, start: int = 0) -> Iterator[tuple[int, str]]:
    """The index and text of each token outside brackets, where a group counts as its opener."""
    while start < len(tokens):
        yield start, tokens[start].text
        start = past_group(tokens, start)


def template_arguments(tokens: Tokens, start: int) -> tuple[list[Tokens], int] | None:
    """The arguments in the `<...>` that opens at `start`, and the index after it."""
    arguments, depth, first = [], 0, start + 1
    for index, word in outer(tokens, start):
        # After anything but a name, `<` compares.
        opens = word == "<" and word_at(tokens, index - 1).isidentifier()
        depth += opens - (word == ">")
        if depth == 0 or (depth == 1 and word == ","):
            arguments.append(tokens[first:index])
            first = index + 1
        if depth == 0:
            return [argument for argument in arguments if argument], first
    return None


def without_attributes(tokens: Tokens) -> list[Token]:
    kept: list[Token] = []
    index, gap = 0, False
    while index < len(tokens):
        word, following = tokens[index].text, word_at(tokens, index + 1)
        if word == following == "[":
            index, gap = past_group(tokens, index), True
        elif word in _ATTRIBUTES and following == "(":
            index, gap = past_group(tokens, index + 1), True
        elif word in _NOISE:
            index, gap = index + 1, True
        else:
            kept.append(tokens[index]._replace(spaced=True) if gap else tokens[index])
            index, gap = index + 1, False
    return kept
