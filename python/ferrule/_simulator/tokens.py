"""Cuts the preprocessor's output into tokens, for the files that need a look."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

STRING = (
    r'(?:u8|[uUL])?(?:R"(?P<fence>[^\s()\\]{0,16})\((?s:.*?)(?:\)(?P=fence)"|\Z)'
    r'|"(?:[^"\\\n]|\\(?s:.))*+"?)'
)
CHARACTER = r"(?:u8|[uUL])?'(?:[^'\\\n]|\\.)*+'?"
NUMBER = r"\.?\d(?:[eEpP][+-]|'?\w|\.)*+"
LINE_MARKER = re.compile(r'^# (\d+) "((?:[^"\\\n]|\\.)*)"(.*)\n', re.MULTILINE)

# Operators come a character at a time, but for the two that join names. `<<<` is then three
# tokens, as is the `<< <` that nvcc also takes.
_TOKEN = re.compile(
    rf"(?P<skip>^[ \t]*#.*|\n)|{STRING}|{CHARACTER}|{NUMBER}|[\w$]+|::|->|\S", re.MULTILINE
)
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


class Token(NamedTuple):
    text: str
    start: int
    end: int
    file: str  # As a string literal spells it.
    line: int

    @property
    def is_name(self) -> bool:
        return self.text.replace("$", "_").isidentifier()


class Stretch(NamedTuple):
    """Text between two line markers."""

    file: str
    line: int
    start: int
    end: int
    flags: str  # Has 1 if it enters the file, 2 if it returns there, and 3 in a system header.


def stretches(text: str) -> Iterator[Stretch]:
    markers = list(LINE_MARKER.finditer(text))
    ends = [marker.start() for marker in markers[1:]] + [len(text)]
    for marker, end in zip(markers, ends, strict=False):
        yield Stretch(marker[2], int(marker[1]), marker.end(), end, marker[3])


def tokens_of(text: str, parts: Sequence[Stretch]) -> list[Token]:
    tokens = []
    for file, line, start, end, _ in parts:
        for match in _TOKEN.finditer(text, start, end):
            if not match["skip"]:
                tokens.append(Token(match[0], match.start(), match.end(), file, line))
            line += match[0].count("\n")
    return tokens


class Tokens:
    """A list of tokens with their brackets matched. Beyond its ends lie empty tokens."""

    def __init__(self, tokens: list[Token]) -> None:
        self.all = tokens
        self.partner: dict[int, int] = {}
        opened: list[int] = []
        for i, token in enumerate(tokens):
            if token.text in _CLOSERS:
                opened.append(i)
            elif opened and token.text == _CLOSERS[tokens[opened[-1]].text]:
                self.partner[i] = opened.pop()
                self.partner[self.partner[i]] = i

    def __getitem__(self, i: int) -> Token:
        return self.all[i] if 0 <= i < len(self.all) else Token("", 0, 0, "", 0)

    def are(self, i: int, *texts: str) -> bool:
        return all(self[i + k].text == text for k, text in enumerate(texts))

    def spell(self, start: int, stop: int) -> str:
        """The tokens on one line."""
        return "".join(
            " " * (i > start and self[i - 1].end < self[i].start) + self[i].text
            for i in range(start, stop)
        )

    def forward(self, i: int) -> Iterator[int]:
        """From `i` to the end of the brackets around it. A nested group shows as its opener."""
        while self[i].text and self[i].text not in _CLOSERS.values():
            yield i
            i = max(i, self.partner.get(i, i)) + 1

    def backward(self, i: int) -> Iterator[int]:
        """From `i` back to the start of the brackets around it. A group shows as its closer."""
        while self[i].text and self[i].text not in _CLOSERS:
            yield i
            i = min(i, self.partner.get(i, i)) - 1

    def find(self, start: int, wanted: Callable[[str], bool]) -> int | None:
        return next((i for i in self.forward(start) if wanted(self[i].text)), None)
