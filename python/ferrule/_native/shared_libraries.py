"""Keeps a source from running the shared libraries that this process had for an earlier one.

The dynamic loader keeps one library of each name, so after a rebuild new ops would run the old
code. The contents cannot be part of every op's identity: that would not make the loader read them,
and a stored program could no longer run where the library was built or upgraded separately.
"""

import os
from dataclasses import replace

from ferrule._build import cache, inputs, loader
from ferrule._errors import CompileError
from ferrule._source import Source

# The state of each library when a source last linked it.
_linked: dict[str, inputs.State] = {}
# The libraries of the first source that had each digest.
_first_paths: dict[str, list[str]] = {}


def check_current(source: Source) -> None:
    """Refuses a source whose library was rebuilt after this process loaded it."""
    paths = _paths(source)
    replaced = _replaced_files() if paths else set()
    for path in paths:
        if path not in replaced:
            _linked[path] = inputs.state_of(path)
        elif path not in _linked or not inputs.unchanged({path: _linked[path]}):
            raise CompileError(
                f"{source.name}: {path} has changed since this process loaded it, and a process "
                "cannot load it twice; start a new process, or link a static library"
            )


def told_apart(source: Source) -> Source:
    """`source`, with a digest of its own if this process has had it with other libraries.

    Compiled programs and pickles find an op by its digest, and would find the other source's.
    """
    paths = _paths(source)
    first = _first_paths.setdefault(source.digest, paths)
    if paths == first or (contents := _contents(paths)) == _contents(first):
        return source
    return replace(source, digest=cache.digest_of(source.digest, contents))


def _paths(source: Source) -> list[str]:
    return [os.path.realpath(path) for path in source.options.library_files(".so")]


def _contents(paths: list[str]) -> list[str]:
    return [inputs.hash_of(path) for path in paths]


def _replaced_files() -> set[str]:
    """The files that are mapped, but no longer at their paths."""
    gone = (path for path in loader.mapped_files().values() if path.endswith(loader.DELETED))
    return {path.removesuffix(loader.DELETED) for path in gone}
