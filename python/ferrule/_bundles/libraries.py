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
    folders = [folder for folder in named if os.path.realpath(folder) not in system]
    found = loader.all_needs(files, _OF_THE_SYSTEM, lambda _: folders) if folders else {}
    for name in (name for name in found if os.sep in name):
        raise CompileError(
            f"{name} is linked by its full path, which other machines lack; give it a "
            "soname (-Wl,-soname), or link it by name"
        )
    return {name: Path(file) for name, file in found.items() if file}
