"""The files outside a build that decided its result, and whether they are still the same.

A file that is absent can matter as much as one that was read: were it made, a search for a header
or a library would find it first.
"""

import hashlib
import os
import re
import stat
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

# Larger files, which are compilers and libraries, are known by their stamp alone.
_MAX_HASHED_BYTES = 1 << 20
# A file may change again within one tick of its file system's clock and keep its stamp.
_COARSEST_TICK_NS = 2 * 10**9

_QUOTED_INCLUDE = re.compile(rb'include[ \t]*"([^"\n\0]+)"')
_HAS_INCLUDE = re.compile(rb'__has_include(?:_next)?\s*\(\s*["<]([^">\n\0]+)')


class State(NamedTuple):
    """`stamp` is a shortcut to knowing that `content` is unchanged, and may be empty."""

    stamp: str
    content: str


ABSENT = State("", "absent")
FOLDER = State("", "folder")


def _status(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except OSError:
        return None


def _stamp(status: os.stat_result) -> str:
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{status.st_ino}"


def state_of(path: str) -> State:
    status = _status(path)
    if status is None:
        return ABSENT
    if stat.S_ISDIR(status.st_mode):
        return FOLDER
    settled = time.time_ns() - status.st_ctime_ns > _COARSEST_TICK_NS
    if not stat.S_ISREG(status.st_mode) or (settled and status.st_size > _MAX_HASHED_BYTES):
        return State(_stamp(status), _stamp(status))
    return State(_stamp(status) if settled else "", hash_of(path))


def hash_of(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return "unreadable"


def unchanged(states: Mapping[str, Sequence[str]]) -> bool:
    return all(_matches(path, State(*state)) for path, state in states.items())


def _matches(path: str, state: State) -> bool:
    status = _status(path)
    if status is None or stat.S_ISDIR(status.st_mode):
        return state == (FOLDER if status else ABSENT)
    if _stamp(status) == state.stamp:
        return True
    return stat.S_ISREG(status.st_mode) and hash_of(path) == state.content


def changed_since(paths: Iterable[str], moment_ns: int) -> bool:
    statuses = (_status(path) for path in paths)
    return any(s and not stat.S_ISDIR(s.st_mode) and s.st_ctime_ns >= moment_ns for s in statuses)


def read_depfile(path: Path) -> list[str]:
    """The prerequisites in a make rule, as compilers write it for `-MD`, if they did."""
    text = os.fsdecode(path.read_bytes()) if path.is_file() else ""
    words = re.findall(r"(?:\\[ \t#]|[^ \t\n])+", text.replace("\\\n", " ").partition(":")[2])
    return [re.sub(r"\\([ \t#])", r"\1", word).replace("$$", "$") for word in words]


def header_rivals(
    headers: Iterable[str], texts: Iterable[bytes], search: Sequence[str]
) -> set[str]:
    """The paths where a new file could change what including `headers` or `texts` gives."""
    prefixes = [os.path.normpath(folder) + os.sep for folder in search]
    names = {os.fsdecode(name) for text in texts for name in _HAS_INCLUDE.findall(text)}
    rivals: set[str] = set()
    for header in headers:
        for spelled in {os.path.normpath(header), header}:
            names.update(spelled.removeprefix(p) for p in prefixes if spelled.startswith(p))
        text = Path(header).read_bytes() if os.path.isfile(header) else b""
        tested = [os.fsdecode(name) for name in _HAS_INCLUDE.findall(text)]
        names.update(tested)
        for name in (*tested, *map(os.fsdecode, _QUOTED_INCLUDE.findall(text))):
            rivals.add(os.path.join(os.path.dirname(header), name))
    return rivals.union(_candidates(search, names))


def library_rivals(libraries: Iterable[str], search: Sequence[str]) -> set[str]:
    """The paths where the linker could find another library in place of one of `libraries`."""
    names = {os.path.basename(path) for path in libraries if not path.endswith(".o")}
    stems = {os.path.splitext(name)[0] for name in names if name.endswith((".a", ".so"))}
    return set(_candidates(search, names | {stem + e for stem in stems for e in (".a", ".so")}))


def _candidates(folders: Sequence[str], names: set[str]) -> Iterator[str]:
    # One missing folder stands for all that is below it, which keeps the list short.
    groups: dict[str, list[str]] = {}
    for name in names:
        groups.setdefault(os.path.dirname(name), []).append(name)
    for folder in folders:
        if not os.path.isdir(folder):
            yield folder
            continue
        for parent, members in groups.items():
            if os.path.isdir(os.path.join(folder, parent)):
                yield from (os.path.join(folder, name) for name in members)
            else:
                yield os.path.join(folder, parent)
