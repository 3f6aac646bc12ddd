"""Asks the compiler for the types and values that the text alone does not give."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias, TypeVar

from ferrule._build import jobs
from ferrule._errors import CompileError
from ferrule._signature import dtypes
from ferrule._signature.model import Value
from ferrule._source.names import Place
from ferrule._source.tokens import Tokens, spell

HEADER = Path(__file__).with_name("probe.h")

# Builds and runs the source followed by this text, and returns the answers.
Runner: TypeAlias = Callable[[str], bytes]
Result = TypeVar("Result")


@dataclass(frozen=True)
class _Question:
    openings: tuple[str, ...]  # They reopen the namespace in which it is asked.
    path: str
    call: str
    file: str
    line: int


class Oracle:
    """Gives a stand-in for an answer that it lacks, so that many questions share one build."""

    def __init__(self, run: Runner) -> None:
        self._run = run
        self._answers: dict[_Question, Value] = {}
        self._pending: dict[_Question, None] = {}

    def type_of(self, tokens: Tokens, place: Place) -> str:
        """A dtype, "void", "qualified" for a const or reference type, or "unsupported"."""
        return str(self._ask(f"report_type<{spell(tokens)}>(ferrule_out)", tokens, place, "int64"))

    def value_of(self, tokens: Tokens, place: Place, element: str | None) -> Value:
        """The value as the dtype `element`, or in its own type."""
        cxx = {**dtypes.CXX_TYPES, dtypes.STRING: "std::string_view"}
        as_type = f"<{cxx[element]}>" if element else ""
        stand_in = "1" if element == dtypes.STRING else 1
        call = f"report_value{as_type}(ferrule_out, {spell(tokens)})"
        return self._ask(call, tokens, place, stand_in)

    def _ask(self, call: str, tokens: Tokens, place: Place, stand_in: Value) -> Value:
        chain = place.namespace.chain()[-2::-1]
        question = _Question(
            tuple(f"{'inline ' * n.inline}namespace {n.name} {{" for n in chain),
            "".join(f"::{n.name}" for n in chain if n.name),
            call,
            tokens[0].file,
            tokens[0].line,
        )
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
            lines = self._run(_program(questions)).decode().splitlines()
            for question, line in zip(questions, lines, strict=True):
                self._answers[question] = _answer(question, line)


def _program(questions: list[_Question]) -> str:
    lines, calls = [f'#include "{HEADER.name}"'], []
    for index, question in enumerate(questions):
        name = f"ferrule_probe_{index}"
        lines += [
            *question.openings,
            f'#line {question.line} "{jobs.mirrored("/" + question.file.lstrip("/"))}"',
            f"void {name}(std::FILE* ferrule_out) {{ ::ferrule::detail::probe::{question.call}; }}",
            "}" * len(question.openings),
        ]
        calls.append(f"  {question.path}::{name}(out);")
    start = ["#undef main", "int main() {", '  std::FILE* out = std::fopen("answers", "w");']
    return "\n".join([*lines, *start, *calls, "  return std::fclose(out);", "}\n"])


def _answer(question: _Question, line: str) -> Value:
    kind, _, text = line.partition(" ")
    if kind == "int":
        return int(text)
    if kind == "float":
        return float.fromhex(text)
    try:
        return bytes.fromhex(text).decode() if kind == "str" else text
    except UnicodeDecodeError:
        raise CompileError(f"{question.file}:{question.line}: a string is not UTF-8") from None
