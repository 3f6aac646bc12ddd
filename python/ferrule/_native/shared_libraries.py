"""Refuses a source whose shared library was rebuilt after this process loaded it.

The dynamic loader keeps one library of each name, so the new ops would run the old code. The
contents cannot be part of an op's identity instead: that would not make the loader read them, and
a stored program could no longer run where the library was built or upgraded separately.
"""

import os
from pathlib import Path

from ferrule._build import inputs
from ferrule._errors import CompileError
from ferrule._source import Source

_DELETED = " (deleted)"

# The state of each library when a source last linked it.
_linked: dict[str, inputs.State] = {}


def check_current(source: Source) -> None:
    paths = [os.path.realpath(path) for path in source.options.library_files(".so")]
    replaced = _replaced_files() if paths else set()
    for path in paths:
        if path not in replaced:
            _linked[path] = inputs.state_of(path)
        elif path not in _linked or not inputs.unchanged({path: _linked[path]}):
            raise CompileError(
                f"{source.name}: {path} has changed since this process loaded it, and a process "
                "cannot load it twice; start a new process, or link a static library"
            )


def _replaced_files() -> set[str]:
    """The files that are mapped, but no longer at their paths. Only Linux tells."""
    try:
        lines = os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines()
    except OSError:
        return set()
    gone = (line.removesuffix(_DELETED) for line in lines if line.endswith(_DELETED))
    return {line.split(maxsplit=5)[-1] for line in gone}
