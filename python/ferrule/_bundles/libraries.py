"""Finds the author's own shared libraries that a bundle's code needs, to copy them into it."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path

from ferrule._build import process, toolchain
from ferrule._build.options import BuildOptions
from ferrule._errors import CompileError

# A process has one copy of each of these, which must be its machine's.
_OF_THE_SYSTEM = re.compile(
    r"(ld-linux.*|lib(c|m|mvec|dl|rt|pthread|stdc\+\+|c\+\+(abi)?|gcc_s|cuda|cudart))\.so.*"
)


def needed_by(files: Iterable[Path], options: BuildOptions) -> dict[str, Path]:
    """By the name that the code asks for. Only folders that the author named are searched."""
    named = [*options.library_dirs, *map(os.path.dirname, filter(os.path.isabs, options.libraries))]
    system = toolchain.host_compiler(options.cxx_flags).library_dirs
    folders = [Path(folder) for folder in named if os.path.realpath(folder) not in system]
    found: dict[str, Path] = {}
    pending = list(files) if folders else []
    while pending:
        for name in _needs(pending.pop()):
            if os.sep in name:
                raise CompileError(
                    f"{name} is linked by its full path, which other machines lack; give it a "
                    "soname (-Wl,-soname), or link it by name"
                )
            path = next((folder / name for folder in folders if (folder / name).is_file()), None)
            if path and name not in found and not _OF_THE_SYSTEM.fullmatch(name):
                found[name] = path
                pending.append(path)
    return found


def _needs(library: Path) -> list[str]:
    readelf = shutil.which("readelf") or shutil.which("llvm-readelf")
    if readelf is None:
        raise CompileError("bundling shared libraries needs readelf; install binutils")
    with tempfile.TemporaryDirectory() as work:
        command = [readelf, "-d", str(library)]
        done = process.run(command, Path(work), toolchain.environment(), f"reading {library.name}")
    if done.status != 0:
        raise CompileError(f"{library}: cannot tell which libraries it needs: {done.stderr}")
    return re.findall(r"\(NEEDED\).*?\[(.*)\]", os.fsdecode(done.stdout))
