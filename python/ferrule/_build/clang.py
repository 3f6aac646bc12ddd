"""The Clang that Ferrule brings. It reads kernels, and builds what the compiler makes of them."""

import importlib.util
import os
import platform
import sys
from collections.abc import Sequence

from ferrule._build import toolchain
from ferrule._build.toolchain import Compiler
from ferrule._errors import CompileError

# LLVM's optimiser should inline everything and leave the loops as they are written.
OPTIMISING = (
    *("-O2", "-fno-vectorize", "-fno-slp-vectorize", "-fno-jump-tables"),
    *(
        word
        for option in (
            "-inline-threshold=1000000",
            "-inline-cold-callsite-threshold=1000000",
            "-inlinecold-threshold=1000000",
            "-inlinehint-threshold=1000000",
            "-unroll-runtime=false",
            "-unroll-peel-max-count=0",
            "-disable-loop-idiom-all",
            "-disable-vector-combine",
            "-enable-pre=false",
            "-enable-load-pre=false",
            "-replexitval=never",
            "-sink-common-insts=false",
            "-hoist-common-insts=false",
        )
        for word in ("-mllvm", option)
    ),
)

# For reading a source. g++ takes all that these warnings are about.
READING = (
    *("-Wno-c++11-narrowing", "-Wno-invalid-constexpr", "-Wno-register"),
    *("-Wno-missing-template-arg-list-after-template-kw", "-DEIGEN_DONT_VECTORIZE"),
)

# What LLVM would otherwise take to be impossible, and so leave out.
GUARDING = (
    *("-fsanitize=array-bounds,integer-divide-by-zero", "-fstrict-flex-arrays=2"),
    *("-fno-sanitize-recover=all", "-fno-sanitize-merge=all"),
    *("-ftrivial-auto-var-init=zero", "-ftrivial-auto-var-init-max-size=128"),
)

# Of a user's flags, which may be GCC's, those that say which CPU the code is for.
MACHINE = r"-m(arch=|cpu=|tune=|prefer-vector-width=|(no-)?(avx|sse|fma|f16c|bmi))"
# Those that decide what a source means.
MEANING = (
    rf"{MACHINE}|-[DU]|-i(system|dirafter|nclude|macros)$|-std=|-w$|-W(?![lap],|error)"
    r"|-f(no-)?((un)?signed-char|wrapv|strict-aliasing|exceptions|rtti|openmp|short-enums)$"
)


def compiler(flags: Sequence[str] = ()) -> Compiler:
    """It takes the C and C++ libraries of the host's compiler, as that is with `flags`."""
    package = importlib.util.find_spec("ziglang")
    if package is None or not package.submodule_search_locations:
        raise CompileError(
            "building a kernel needs the package ziglang, which holds Ferrule's Clang; "
            "reinstall Ferrule with its dependencies"
        )
    folder, host = package.submodule_search_locations[0], toolchain.host_compiler(flags)
    program, builtin = os.path.join(folder, "zig"), os.path.join(folder, "lib", "include")
    # Each compiler has its own stddef.h and kin, which come between the two libraries' headers.
    own = [d for d in host.include_dirs if os.path.isfile(os.path.join(d, "stdarg.h"))]
    includes = [builtin if d in own else d for d in host.include_dirs if os.path.isdir(d)]
    target = (f"--target={platform.machine()}-linux-gnu",) if sys.platform == "linux" else ()
    return Compiler(
        (
            *(program, "clang", *target, "-nostdinc", "-Wno-unused-command-line-argument"),
            *(word for d in dict.fromkeys((*includes, *own)) for word in ("-idirafter", d)),
            *(f"-{flag}{d}" for d in host.library_dirs if os.path.isdir(d) for flag in "BL"),
        ),
        "clang",
        folder,
        (*includes, *own),
        host.library_dirs,
        (program, *host.programs),
    )
