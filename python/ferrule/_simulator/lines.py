"""Finds the line of the user's source behind addresses in an instrumented library."""

import functools
import os
import re
import shutil
import subprocess

from ferrule._build import jobs, toolchain
from ferrule._paths import include_dir
from ferrule._simulator import lacks


def locate(library: str, offsets: str, fallback: str) -> str | None:
    """`file:line` of the first offset, or innermost frame, that is not in a library's header."""
    found = _lines(library, offsets) if offsets else []
    return next(filter(_is_users, found), fallback.removesuffix(": ") or None)


@functools.cache
def _library_folders() -> tuple[str, ...]:
    folders = (str(include_dir()), *toolchain.host_compiler().include_dirs)
    return tuple(os.path.normpath(folder) + os.sep for folder in folders)


def _is_users(location: str) -> bool:
    return not (
        os.path.normpath(location).startswith(_library_folders())
        or lacks.is_scaffolding(location)
        or os.path.basename(location).startswith("ferrule-generated")
    )


@functools.cache
def _lines(library: str, offsets: str) -> list[str]:
    program = shutil.which("addr2line") or shutil.which("llvm-addr2line")
    if program is None:
        return []
    command = [program, "-i", "-e", library, *(hex(int(each)) for each in offsets.split())]
    try:
        output = subprocess.run(command, capture_output=True, timeout=60).stdout
    except (OSError, subprocess.TimeoutExpired):
        return []
    places = re.findall(r"^[^?].*:[1-9]\d*", os.fsdecode(output), re.MULTILINE)
    # Source from a string has a relative name, which comes back below the build's work folder.
    return [re.sub(f".*/(?={jobs.INLINE}:)", "", place) for place in places]
