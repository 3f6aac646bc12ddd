"""The package ziglang as a whole toolchain, for a machine that has no compiler.

It has Clang, LLD, and the headers of glibc and libc++. Code is linked to the libraries that jaxlib
has loaded: glibc, and libstdc++ for exceptions and `new`, on which libc++ is made to run.
"""

import importlib.util
import os
import platform
import re
from collections.abc import Iterable
from pathlib import Path

from ferrule._build import cache, loader
from ferrule._errors import CompileError

# g++ takes all that these warnings are about.
_LENIENT = (
    *("c++11-narrowing", "invalid-constexpr", "register", "unused-command-line-argument"),
    "missing-template-arg-list-after-template-kw",
)
_SETTINGS = (
    "ABI_VERSION=1 ABI_NAMESPACE=__1 DISABLE_VISIBILITY_ANNOTATIONS PSTL_BACKEND_SERIAL "
    "HAS_THREADS HAS_MONOTONIC_CLOCK HAS_TERMINAL HAS_FILESYSTEM HAS_RANDOM_DEVICE HAS_UNICODE "
    "HAS_LOCALIZATION HAS_WIDE_CHARACTERS HARDENING_MODE=_LIBCPP_HARDENING_MODE_NONE "
    "ASSERTION_SEMANTIC_DEFAULT=_LIBCPP_ASSERTION_SEMANTIC_IGNORE"
)
# With no start files, nothing would take back a library's destructors as it is unloaded.
LINKING = ("--ld-path=./ferrule-ld", "-nostdlib", "-L.", "-Wl,-z,nodelete")
_LOADED = re.compile(r"/(lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)|ld|ld-linux[\w-]*)(-[\d.]+)?\.so")

# The compiled part of libc++ takes long to build, so a link gets one more of these until it works.
LIBRARY_PARTS = (
    "condition_variable_destructor error_category exception hash",
    "memory algorithm any chrono condition_variable functional future mutex optional "
    "stdexcept string system_error thread variant vector verbose_abort",
    "call_once ios ios.instantiations iostream locale ostream random valarray",
)
LIBRARY_FLAGS = ("-std=c++23", "-O1", "-w", "-D_LIBCPP_BUILDING_LIBRARY", "-D__GLIBCXX__")


def path(*parts: str) -> str:
    package = importlib.util.find_spec("ziglang")
    if package is None or not package.submodule_search_locations:
        raise CompileError(
            "building a kernel needs the package ziglang, which holds Ferrule's Clang; "
            "reinstall Ferrule with its dependencies"
        )
    return os.path.join(package.submodule_search_locations[0], *parts)


def driver() -> tuple[str, ...]:
    """Clang, with no folder of headers."""
    target = f"--target={platform.machine()}-linux-gnu"
    return path("zig"), "clang", target, "-nostdinc", *(f"-Wno-{name}" for name in _LENIENT)


def include_dirs() -> tuple[str, ...]:
    cpu = platform.machine().removesuffix("_64")
    of_c = (f"{cpu}-linux-gnu", "generic-glibc", f"{cpu}-linux-any", "any-linux-any")
    folders = ("libcxx/include", "libcxxabi/include", "include")
    return tuple(path("lib", name) for name in (*folders, *(f"libc/include/{n}" for n in of_c)))


def header_flags() -> tuple[str, ...]:
    library, version = platform.libc_ver()
    if library != "glibc":
        raise CompileError("no C++ compiler was found on PATH; install one for C++20, or set CXX")
    return (
        f"-D__GLIBC_MINOR__={version.split('.')[1]}",
        *(f"-D_LIBCPP_{setting}" for setting in _SETTINGS.split()),
        *(f"-idirafter{folder}" for folder in include_dirs()),
    )


def put_linker(work: Path) -> None:
    """Clang cannot run `zig ld.lld` but as a script's interpreter. LLD then reads that script."""
    files = sorted(set(filter(_LOADED.search, loader.mapped_files().values())))
    loaded = " ".join(f'"{file.removesuffix(loader.DELETED)}"' for file in files)
    (work / "zig").symlink_to(path("zig"))
    (work / "ferrule-ld").write_text(f"#!./zig ld.lld\nINPUT(AS_NEEDED({loaded}))\n")
    (work / "ferrule-ld").chmod(0o700)
    for name in ("c", "m", "dl", "rt", "pthread", "stdc++"):  # For those who name them.
        (work / f"lib{name}.so").touch()


def check_libraries(linked: Iterable[str], name: str) -> None:
    """One that was built with libstdc++ has other layouts for `std::string` and its kin."""
    for library in linked:
        is_ours = Path(library).is_relative_to(cache.cache_dir()) and not library.endswith(".a")
        if not (is_ours or _LOADED.search(library)) and b"\0_Z" in Path(library).read_bytes():
            raise CompileError(
                f"{name}: links the C++ library {library}, which needs the system's compiler, "
                "and none is on PATH; install g++ or clang++, or set CXX"
            )
