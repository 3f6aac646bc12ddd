"""The syntax tree that Clang prints. It is large, so a node is parsed only when it is asked for."""

import bisect
import itertools
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from ferrule._build import jobs

_VERSION = 16  # Changes whenever what is taken from a tree does.
SCOPES = ("TranslationUnitDecl", "NamespaceDecl", "LinkageSpecDecl")
_COLUMN = r"(?:col|[^ <>]*:1):(\d+)"
_RANGE = re.compile(rf" <{_COLUMN}(?:, {_COLUMN})?>")
# A type is printed as it was written, and then plainly if that differs.
_TYPE = re.compile(r" '(.*?)'(?::'(.*?)')?(?= |$)")


@dataclass(frozen=True, eq=False)
class Node:
    dump: bytes
    start: int
    end: int
    depth: int = 0
    parent: "Node | None" = None

    @cached_property
    def line(self) -> str:
        text = self.dump[self.start + 2 * self.depth : self.dump.index(b"\n", self.start)]
        return text.decode(errors="replace")

    @property
    def kind(self) -> str:
        return self.line.partition(" ")[0]

    @property
    def address(self) -> str:
        return self.line.split(" ")[1]

    @property
    def words(self) -> list[str]:
        """What stands between a declaration's place and its type: flags, and then any name."""
        return re.sub(r".*[>:]\d* ", "", self.line.partition(" '")[0] + " ").split()

    @property
    def name(self) -> str:
        return "".join(self.words[: -1 if self.line.endswith(" definition") else None][-1:])

    @property
    def type(self) -> str:
        return found[1] if (found := _TYPE.search(self.line)) else ""

    @property
    def plain_type(self) -> str:
        return (found[2] or found[1]) if (found := _TYPE.search(self.line)) else ""

    @property
    def span(self) -> tuple[int, int]:
        """The offsets of its first and last tokens."""
        found = _RANGE.search(self.line)
        return (int(found[1]) - 1, int(found[2] or found[1]) - 1) if found else (0, 0)

    @cached_property
    def children(self) -> list["Node"]:
        pattern = re.compile(rb"\n[| ]{%d}[|`]-" % (2 * self.depth))
        starts = [found.start() + 1 for found in pattern.finditer(self.dump, self.start, self.end)]
        pairs = itertools.pairwise([*starts, self.end])
        return [Node(self.dump, start, end, self.depth + 1, self) for start, end in pairs]

    def text(self) -> str:
        return self.dump[self.start : self.end].decode(errors="replace")

    def of_kind(self, *kinds: str) -> list["Node"]:
        return [child for child in self.children if child.kind in kinds]

    def above(self) -> Iterator["Node"]:
        node = self
        while node.parent:
            yield (node := node.parent)

    def matches(self, pattern: str) -> Iterator[re.Match[bytes]]:
        return re.compile(pattern.encode()).finditer(self.dump, self.start, self.end)

    def find(self, pattern: str) -> Iterator["Node"]:
        """The nodes within this one whose lines match."""
        return (self.at(match.start()) for match in self.matches(pattern))

    def at(self, position: int) -> "Node":
        node = self
        while after := bisect.bisect(node.children, position, key=lambda each: each.start):
            node = node.children[after - 1]
        return node

    def declaration(self, address: str) -> "Node | None":
        return next(self.find(f"Decl {address} "), None)


def read(
    job: jobs.Job, text: bytes, take: Callable[[Node], Any], bodies: bool = False
) -> tuple[Any, str]:
    """What `take` finds in the tree of `text`, by way of JSON and the cache; and Clang's errors."""
    # Clang finds a column at once only in a line that is not the last.
    job = replace(job, text=text.decode(errors="surrogateescape") + "\n\n")
    step = ["-fsyntax-only", "-Xclang", "-ast-dump"]
    step += [jobs.CONSTANT_MATHS] if bodies else ["-Xclang", "-skip-function-bodies"]

    def keep(dump: bytes) -> bytes:
        return json.dumps(take(Node(dump, 0, len(dump))), default=list).encode()

    product = jobs.printed(job, step, keep, _VERSION)
    return json.loads(product.path.read_bytes()), product.log
