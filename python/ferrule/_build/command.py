"""Spells out a compiler's command line."""

import itertools
import os
import re
from collections.abc import Sequence

from ferrule._build import flags as defaults
from ferrule._build.options import BuildOptions, is_library
from ferrule._build.toolchain import Compiler
from ferrule._errors import CompileError
from ferrule._paths import include_dir

_SYSTEM_FLAGS = ("-isystem", "-idirafter")
_NOT_FOR_C = re.compile(r"-std=\w+\+\+|-fvisibility-inlines|-f(no-)?rtti")

# Files of flags that have a library look beside itself, also for what its libraries need. As an
# argument, nvcc would hand the `$` to a shell.
RELOCATING = {"ferrule-rpath": b"-rpath=$ORIGIN", "ferrule-tags": b"--disable-new-dtags"}


def compile_arguments(compiler: Compiler, options: BuildOptions, extra: Sequence[str]) -> list[str]:
    """All that comes before the source file. Defines are not here: see `define_lines`."""
    extra = [f"-I{include_dir()}", *extra, *(f"-I{folder}" for folder in options.include_dirs)]
    if compiler.family == "nvcc":
        # What decides what a source says must be the same on both platforms.
        shared = defaults.matching(options.cxx_flags, r"-[DU]|-isystem$|-include$")
        given = [*extra, *shared, *options.nvcc_flags]
        return [*defaults.CUDA, *defaults.cuda_machine(given), *given]
    given = [*extra, *(flag for flag in options.cxx_flags if not is_library(flag))]
    tuning = (*defaults.FAMILY[compiler.family], *defaults.host_machine(given))
    words = [*defaults.HOST, *tuning, *given, "-fdiagnostics-color=never"]
    return [word for word in words if "-xc" not in extra or not _NOT_FOR_C.match(word)]


def define_lines(defines: Sequence[tuple[str, str]]) -> str:
    """The defines as a header: nvcc would split `-D` at commas and hand it to a shell."""
    return "".join(f"#define {name} {value}\n" for name, value in defines)


def link_arguments(compiler: Compiler, options: BuildOptions) -> list[str]:
    """All that comes after the source file. The linker lists what it reads on stdout."""
    folders = list(options.library_dirs)
    linker = ["-t", "-z", "defs"]
    if any(flag.startswith("-fsanitize") for flag in options.cxx_flags):
        linker = ["-t"]  # Clang leaves a sanitizer's runtime to the program.

    def path(text: str) -> str:
        """nvcc cuts a value at commas, and its shell at spaces."""
        return f'"{text}"' if compiler.family == "nvcc" and '"' not in text else text

    libraries = []
    for library in options.libraries:
        if not os.path.isabs(library):
            libraries.append(f"-l{library}")
        elif os.path.isfile(library):
            # Linked by its path, a library without a soname would be looked for there alone.
            if options.relocatable and not library.endswith((".a", ".o")):
                libraries.append(f"-l:{os.path.basename(library)}")
            else:
                libraries += ["-Xlinker", path(library)]
            folders.append(os.path.dirname(library))
        else:
            raise CompileError(f"cannot find the library {library}; correct it in libraries")
    if compiler.family == "nvcc":
        # NVIDIA's pip packages keep libraries where nvcc does not look.
        folders += compiler.toolkit_library_dirs
    else:
        libraries += filter(is_library, options.cxx_flags)
    folders = list(dict.fromkeys(folders))
    if options.relocatable:
        linker += [f"@{name}" for name in RELOCATING]
    else:
        linker += [word for folder in folders for word in ("-rpath", path(folder))]
    return [
        *(f"-L{path(folder)}" for folder in folders),
        *libraries,
        *(word for flag in linker for word in ("-Xlinker", flag)),
    ]


def named_folders(arguments: Sequence[str], flag: str) -> list[str]:
    """The absolute folders that `arguments` search for headers (`-I`) or libraries (`-L`)."""
    folders = [word.removeprefix(flag).strip('"') for word in arguments if word.startswith(flag)]
    if flag == "-I":
        pairs = itertools.pairwise(arguments)
        folders += [word.removeprefix("-iquote") for word in arguments if "-iquote" in word]
        folders += [value for name, value in pairs if name in _SYSTEM_FLAGS]
    return list(filter(os.path.isabs, folders))


def check_for_nvcc(arguments: Sequence[str]) -> None:
    """nvcc builds shell commands from its arguments, without quoting all that it should."""
    for word in arguments:
        if re.search(r"[$`\n]", word):
            raise CompileError(
                f"nvcc would hand {word!r} to a shell, which gives $ and ` a meaning; "
                "rename the path, or pass the value through defines"
            )
