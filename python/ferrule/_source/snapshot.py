"""A copy of a source and of its own headers, from which every build of it is made.

Includes are followed by their text, whatever `#if` surrounds them: a later build, for another
platform, may take another branch. Only the preprocessor can follow an include that a macro names,
and what it finds is passed back here.
"""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from ferrule._build import jobs
from ferrule._errors import CompileError
from ferrule._source import files

MAX_FILES = 5000
MAX_TOTAL_BYTES = 64 << 20

_GAP = r"(?:[ \t]|\\\n|/\*[^*]{0,1000}\*/)*"
_INCLUDE = re.compile(
    rf"(?:#{_GAP}(?:include_next|include|import)|__has_include(?:_next)?{_GAP}\(){_GAP}"
    r'(?:"(?P<quoted>[^"\n]+)"|<(?P<angled>[^>\n]+)>|(?P<macro>[A-Za-z_]))'
)
TOOLKIT = re.compile(r"cu|nv|nccl|npp|mma\.h|(device|vector|driver|math|cooperative)_|thrust/")
_PLAIN_NAME = re.compile(r"\w[\w+-]*(/[\w+-]+)*(\.\w+)*")
_ONCE = re.compile(r"^[ \t]*#[ \t]*pragma[ \t]+once\b", re.MULTILINE)
_MARKER = r"FERRULE_(?:KERNEL|FUNCTION|EFFECT|INLINE)"
_BESIDE = r"\s+(?:(?:static|constexpr)\s+){0,2}"
_MARKED_INLINE = re.compile(rf"\b(?:inline{_BESIDE}{_MARKER}|{_MARKER}{_BESIDE}inline)\b")


@dataclass(frozen=True)
class Snapshot:
    main: str
    texts: tuple[tuple[str, str], ...]  # Each file's path, as spelled by the way to it, and text.
    search: tuple[str, ...]  # The folders that hold the user's headers.

    def job_files(self) -> dict[str, bytes]:
        return {
            jobs.mirrored(path): _relocated(path, _inline_once(text)).encode()
            for path, text in self.texts
        }

    def job_flags(self) -> list[str]:
        used = (f for f in self.search if any(p.startswith(f) for p, _ in self.texts))
        return [f"-I{jobs.mirrored(folder)}" for folder in used]

    def folders_with_computed_includes(self) -> list[str]:
        computed = (p for p, text in self.texts if any(m["macro"] for m in _INCLUDE.finditer(text)))
        return list(dict.fromkeys(map(os.path.dirname, computed)))

    def included_names(self) -> list[str]:
        """Headers that come from a search path: any in `<>`, and CUDA's in quotes."""
        matches = (match for _, text in self.texts for match in _INCLUDE.finditer(text))
        names = (m["quoted"] if TOOLKIT.match(m["quoted"] or "") else m["angled"] for m in matches)
        return list(dict.fromkeys(name for name in names if name and _PLAIN_NAME.fullmatch(name)))


def take(main: str, text: str, search: Sequence[str], more: Iterable[str] = ()) -> Snapshot:
    """Copies `text`, which is that of `main`, the files `more`, and all that they may include."""
    texts = {main: text}
    real_paths = {main: os.path.realpath(main)}
    first_names = {real_paths[main]: main}
    pending = [*reversed(list(more)), *reversed(list(_included(main, text, search)))]
    size = len(text)
    while pending:
        path = pending.pop()
        place, real = os.path.normpath(path), os.path.realpath(path)
        if real_paths.setdefault(place, real) != real:
            raise CompileError(
                f"{main}: {path} and {real_paths[place]} are different headers, but only a "
                "symbolic link tells them apart; include one through include_dirs"
            )
        if place in texts:
            continue
        try:
            content = files.read(path)
        except CompileError as error:
            # It is a fault only if the preprocessor comes this way.
            cause = str(error).rpartition(": ")[2]
            content = f'#error "{cause}"\n'
        first = first_names.setdefault(real, place)
        if first != place and _ONCE.search(content):
            content = f'#include "{first}"\n'  # Two copies would defeat `#pragma once`.
        texts[place] = content
        # The way to a header may lead through a folder and out again, so that must exist too.
        for up in re.finditer(r"/\.\./", path):
            texts.setdefault(os.path.join(os.path.normpath(path[: up.start()]), ".keep"), "")
        size += len(content)
        if len(texts) > MAX_FILES or size > MAX_TOTAL_BYTES:
            raise CompileError(
                f"{main}: its headers pass the limit of {MAX_FILES} files or "
                f"{MAX_TOTAL_BYTES >> 20} MiB; pass a large library's folder as "
                "cxx_flags=['-isystem', folder], not in include_dirs"
            )
        pending += reversed(list(_included(path, content, search)))
    return Snapshot(main, tuple(texts.items()), tuple(search))


def _included(path: str, text: str, search: Sequence[str]) -> Iterator[str]:
    for match in _INCLUDE.finditer(text):
        if name := match["quoted"] or match["angled"]:
            beside = [os.path.dirname(path)] if match["quoted"] or os.path.isabs(name) else []
            # Every match is kept, as `#include_next` can reach the later ones.
            paths = (os.path.join(folder, name) for folder in (*beside, *search))
            yield from filter(os.path.isfile, paths)


def _inline_once(text: str) -> str:
    """A marker says `inline` itself, and C++ refuses the word twice. Columns stay as they are."""

    def blanked(match: re.Match[str]) -> str:
        in_string = text.count('"', text.rfind("\n", 0, match.start()) + 1, match.start()) % 2
        return match[0] if in_string else match[0].replace("inline", " " * len("inline"))

    return _MARKED_INLINE.sub(blanked, text) if "FERRULE_" in text else text


def _relocated(path: str, text: str) -> str:
    """`text`, with each absolute include pointing at the copy."""

    def relative(match: re.Match[str]) -> str:
        group = "quoted" if match["quoted"] else "angled"
        if not os.path.isabs(match[group] or ""):
            return match[0]
        way = os.path.relpath(jobs.mirrored(match[group]), jobs.mirrored(os.path.dirname(path)))
        return f'{text[match.start() : match.start(group) - 1]}"{way}"'

    return _INCLUDE.sub(relative, text) if '"/' in text or "</" in text else text


def looks_beside(text: str) -> bool:
    """Whether `text` may include a file from its own folder."""
    return any(not match["angled"] for match in _INCLUDE.finditer(text))
