"""Asks Clang what types and constants are, in the words of `ferrule/reading/declared.h`."""

import re
import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from ferrule._errors import CompileError
from ferrule._source import tree
from ferrule._source.expansion import Expansion
from ferrule._source.tree import Node

DECLARED = "::ferrule::detail::declared"
_ALIAS = re.compile(rb"(template\s*<[^;{}]*?>)\s*(?:requires\b[^;{}]*?)?(using\s+\w+\s*=)")

Result = TypeVar("Result")


class Unanswered(Exception):
    """The question is noted, for the next round."""


@dataclass(frozen=True)
class Answer:
    type: str  # In full, with no aliases. Empty if the question is no valid C++.
    kind: str  # "enum", "struct" for a plain one, or empty.
    members: list[str]


class Oracle:
    """Gathers questions, so that many share one run of Clang."""

    def __init__(self, source: Expansion) -> None:
        self._source = source
        self._answers: dict[tuple[int, str, str], Answer | None] = {}

    def ask(self, gap: int, context: str, question: str) -> Answer:
        """The type `question`, at the offset `gap` and after the declarations `context`."""
        answer = self._answers.setdefault((gap, context, question), None)
        if answer is None:
            raise Unanswered
        return answer

    def settle(self, read: Callable[[], Result]) -> Result:
        """Repeats `read` until it has all its answers."""
        while True:
            try:
                return read()
            except (Unanswered, CompileError):
                if all(self._answers.values()):
                    raise
                self._run()

    def _run(self) -> None:
        pending = sorted(key for key, answer in self._answers.items() if answer is None)
        text, parts, done = self._source.code(), [], 0
        for number, (gap, context, question) in enumerate(pending):
            alias = f"using ferrule_answer{number} = {DECLARED}::Answer<{question}>;"
            parts += [
                text[done:gap],
                f"struct ferrule_probe{number} {{ {context} {alias} }};".encode(),
            ]
            done = gap
        # Only the members of a type, which is asked for by its full name, need the whole tree.
        is_brief = not any(re.match("::(?!ferrule::detail)", question) for *_, question in pending)
        job = self._source.job.plus(*("-Xclang", "-ast-dump-filter=ferrule_probe") * is_brief)
        found, _ = tree.read(job, self._loosened(b"".join((*parts, text[done:]))), _answers)
        for number, key in enumerate(pending):
            self._answers[key] = Answer(*found.get(f"ferrule_answer{number}", ("", "", [])))

    def _loosened(self, text: bytes) -> bytes:
        """Without the constraints of the user's alias templates, which a stand-in may not meet."""
        concepts = b"|".join(set(re.findall(rb"\bconcept (\w+)", text)))
        constraint = rb"(?<=[<,])\s*(?:\w*::)*(?:%b)\b(?:<[^<>]*>)?(?=\s*\w)" % concepts
        for alias in _ALIAS.finditer(self._source.own.encode()):
            text = text.replace(alias[0], re.sub(constraint, b"class", alias[1]) + alias[2])
        return text


def _answers(root: Node) -> dict[str, tuple[str, str, list[str]]]:
    found = {}
    for alias in root.find(r"-TypeAliasDecl .* ferrule_answer\d+ "):
        if whole := re.fullmatch(r"[\w:]*::Plainly<(.*), \w+>", alias.plain_type):
            found[alias.name] = (whole[1].replace("(anonymous namespace)::", ""), *_members(alias))
    return found


def _members(alias: Node) -> tuple[str, list[str]]:
    """Of a type that was asked for by its own name."""
    argument = next(alias.find("-TemplateArgument type"), alias)
    named = list(argument.matches(r"-(?:Enum|CXXRecord|ClassTemplateSpecialization) (0x\w+)"))
    *_, root = alias.above()
    declaration = named and root.declaration(named[-1][1].decode())
    while (
        declaration
        and not declaration.children
        and (at := re.search(r" prev (\S+)", declaration.line))
    ):
        declaration = root.declaration(at[1])
    if not declaration:
        return "", []
    if declaration.kind == "EnumDecl":
        return "enum", [each.name for each in declaration.of_kind("EnumConstantDecl")]
    fields = declaration.of_kind("FieldDecl")
    is_plain = (
        re.search(" (struct|class) ", declaration.line)
        and any("standard_layout trivially_copyable" in each.line for each in declaration.children)
        and not declaration.of_kind("public", "private", "protected")  # Those are its bases.
    )
    return "struct" if is_plain and fields else "", [each.name for each in fields]


def split(spelled: str) -> tuple[str, list[str]]:
    """A template's name, without its inline namespace or Ferrule's, and its arguments."""
    name, opening, rest = spelled.partition("<")
    arguments, depth = [""], 0
    for character in rest[:-1]:
        depth += (character in "<({") - (character in ">)}")
        if character == "," and depth == 0:
            arguments.append("")
        else:
            arguments[-1] += character
    name = re.sub(r"^ferrule::(\w+::)*|(?<=^std::)__\w+::", "ferrule::" * (name[0] == "f"), name)
    return name, [each.strip() for each in arguments if each and opening]


def numbers(spelled: str) -> list[int]:
    """The arguments of a `Numbers`."""
    return list(map(int, re.findall(r"-?\b\d+", spelled)))


def text(spelled: str) -> str:
    """Raises `ValueError` if those numbers are not UTF-8."""
    return bytes(numbers(spelled)).decode()


def real(spelled: str) -> float:
    return float(struct.unpack("d", struct.pack("Q", *numbers(spelled)))[0])
