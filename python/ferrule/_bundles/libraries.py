"""Finds the author's own shared libraries that a bundle's code needs, to copy them into it."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from ferrule._build import loader, toolchain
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
        for name in loader.needs_of(pending.pop())[0]:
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
