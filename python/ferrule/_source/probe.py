"""Asks the compiler for the types and values that the text alone does not give."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from ferrule._build import jobs
from ferrule._errors import CompileError
from ferrule._signature import dtypes
from ferrule._signature.model import Value
from ferrule._source.names import Namespace, Place, look_up, read_path
from ferrule._source.outline import Statement
from ferrule._source.tokens import Token, Tokens, spell, without_attributes, word_at, words

HEADER = Path(__file__).with_name("probe.h")

_TYPES = {**dtypes.CXX_TYPES, dtypes.STRING: "std::string_view", "void": "void"}
_C_HEADERS = ("math.h", "float.h", "limits.h", "stdint.h", "stddef.h")

Result = TypeVar("Result")


@dataclass(frozen=True)
class Question:
    call: str
    tokens: tuple[Token, ...]
    namespace: Namespace


class Oracle:
    """Gives a stand-in for an answer that it lacks, so that many questions share one build."""

    def __init__(self, run: Callable[[Sequence[Question]], bytes]) -> None:
        """`run` builds and runs `program(questions)` after the source."""
        self._run = run
        self._answers: dict[Question, Value] = {}
        self._pending: dict[Question, None] = {}

    def type_of(self, tokens: Tokens, place: Place) -> str:
        """A dtype, "void", "qualified" for a const or reference type, or "unsupported"."""
        types, names = ", ".join(_TYPES.values()), ", ".join(f'"{name}"' for name in _TYPES)
        call = f"report_type<{spell(tokens)}, {types}>(ferrule_out, {{{names}}})"
        return str(self._ask(call, tokens, place, "int64"))

    def value_of(self, tokens: Tokens, place: Place, element: str | None) -> Value:
        """The value as the dtype `element`, or in its own type."""
        as_type = f"<{_TYPES[element]}>" if element else ""
        stand_in = "1" if element == dtypes.STRING else 1
        call = f"report_value{as_type}(ferrule_out, {spell(tokens)})"
        return self._ask(call, tokens, place, stand_in)

    def _ask(self, call: str, tokens: Tokens, place: Place, stand_in: Value) -> Value:
        _check_meaning_lasts(tokens, place)
        question = Question(call, tuple(tokens), place.namespace)
        if question not in self._answers:
            self._pending[question] = None
        return self._answers.get(question, stand_in)

    def settle(self, read: Callable[[], Result]) -> Result:
        """Repeats `read` until it has used real answers alone."""
        while True:
            try:
                result = read()
                if not self._pending:
                    return result
            except CompileError:
                if not self._pending:
                    raise
            questions, self._pending = list(self._pending), {}
            lines = self._run(questions).decode().splitlines()
            for question, line in zip(questions, lines, strict=True):
                self._answers[question] = _answer(question, line)


def _check_meaning_lasts(tokens: Tokens, place: Place) -> None:
    # Questions are asked at the end of the source.
    end = Place(place.namespace, sys.maxsize)
    for index, token in enumerate(tokens):
        if token.text.isidentifier() and word_at(tokens, index - 1) not in ("::", ".", "->"):
            here, there = look_up([token.text], place), look_up([token.text], end)
            if here is not None and here is not there:
                raise ValueError(
                    f"{token.text} is declared again further on, with another meaning; "
                    "qualify it here, or rename one"
                )


def _within(namespace: Namespace, at: Token, text: str) -> str:
    chain = namespace.chain()[-2::-1]
    openings = "".join(f"{'inline ' * n.inline}namespace {n.name} {{ " for n in chain)
    file = jobs.mirrored("/" + at.file.lstrip("/"))
    return f'#line {at.line} "{file}"\n{openings}{text}{" }" * len(chain)}\n'


def program(questions: Sequence[Question]) -> str:
    """What follows the source to make a program that writes the answers."""
    text, calls = f'#include "{HEADER.name}"\n', ""
    for index, question in enumerate(questions):
        name, call = f"ferrule_probe_{index}", f"::ferrule::detail::probe::{question.call}"
        function = f"void {name}(std::FILE* ferrule_out) {{ {call}; }}"
        text += _within(question.namespace, question.tokens[0], function)
        calls += f"  ::{'::'.join([*question.namespace.path(), name])}(out);\n"
    start = '#undef main\nint main() {\n  std::FILE* out = std::fopen("answers", "w");\n'
    return f"{text}{start}{calls}  return std::fclose(out);\n}}\n"


def excerpt(
    statements: Sequence[Statement], questions: Sequence[Question], includes: Sequence[str]
) -> str:
    """The part of a CUDA source that `questions` need, which a host compiler can usually take."""
    wanted = {token.text for question in questions for token in question.tokens}
    kept: list[Statement] = []
    for statement in reversed(statements):
        text = words(statement.tokens)
        if text[:1] == ["enum"] and not wanted.isdisjoint(text):
            wanted.update(statement.declares)
        elif wanted.isdisjoint(statement.declares) and text[:2] != ["using", "namespace"]:
            continue
        wanted.update(word for word in text if word.isidentifier())
        kept.append(statement)
    text = ["#include <ferrule/ferrule.h>\n#include <cmath>\n"]
    # The standard headers, which are all that every machine has.
    standard = (name for name in includes if name.isidentifier() or name in _C_HEADERS)
    text += [f"#if __has_include(<{name}>)\n#include <{name}>\n#endif\n" for name in standard]
    for statement in reversed(kept):
        if tokens := without_attributes(statement.tokens):
            if words(tokens[:2]) == ["using", "namespace"]:
                # Nothing else of the namespace may be in the excerpt; a toolkit's is left out.
                used = look_up(read_path(words(tokens[2:-1])) or ["?"], statement.place)
                if not isinstance(used, Namespace) and tokens[2].text != "std":
                    continue
                text += [_within(used, tokens[0], "")] if isinstance(used, Namespace) else []
            text.append(_within(statement.place.namespace, tokens[0], f"{spell(tokens)};"))
    return "".join(text)


def _answer(question: Question, line: str) -> Value:
    kind, _, text = line.partition(" ")
    if kind == "int":
        return int(text)
    if kind == "float":
        return float.fromhex(text)
    try:
        return bytes.fromhex(text).decode() if kind == "str" else text
    except UnicodeDecodeError:
        raise CompileError(f"{question.tokens[0].place}: a string is not UTF-8") from None
