"""The Clang that Ferrule brings. It reads kernels, and builds what the compiler makes of them."""

import os
import re
from collections.abc import Sequence

from ferrule._build import bundled, toolchain
from ferrule._build.flags import matching
from ferrule._build.options import is_library
from ferrule._build.toolchain import Compiler

# LLVM's optimiser should inline everything and leave the loops as they are written.
OPTIMISING = (
    *("-O2", "-fno-vectorize", "-fno-slp-vectorize", "-fno-jump-tables"),
    "-mllvm=-inline-threshold=1000000",
    "-mllvm=-inline-cold-callsite-threshold=1000000",
    "-mllvm=-inlinecold-threshold=1000000",
    "-mllvm=-inlinehint-threshold=1000000",
    "-mllvm=-unroll-runtime=false",
    "-mllvm=-unroll-peel-max-count=0",
    "-mllvm=-disable-loop-idiom-all",
    "-mllvm=-disable-vector-combine",
    "-mllvm=-enable-pre=false",
    "-mllvm=-enable-load-pre=false",
    "-mllvm=-replexitval=never",
    "-mllvm=-sink-common-insts=false",
    "-mllvm=-hoist-common-insts=false",
    "-mllvm=-enable-tbaa=false",  # The compiler reads those types, but code may pun them.
)

READING = ("-DEIGEN_DONT_VECTORIZE",)

# A kernel means the same whether Clang reads it or builds it.
AS_COMPILED = ("-fstrict-flex-arrays=2", "-fno-strict-float-cast-overflow")

# LLVM would take a null pointer never to be used, and a new block to hold anything.
UNASSUMING = ("-fno-delete-null-pointer-checks", "-fno-builtin-realloc")

# What LLVM would otherwise take to be impossible, and so leave out.
GUARDING = (
    "-fsanitize=array-bounds,integer-divide-by-zero,return",
    *("-fno-sanitize-recover=all", "-fno-sanitize-merge=all"),
    *("-ftrivial-auto-var-init=zero", *UNASSUMING),
)

# Of a user's flags, which may be GCC's, those that say which CPU the code is for.
MACHINE = r"-m(arch=|cpu=|tune=|prefer-vector-width=|(no-)?(avx|sse|fma|f16c|bmi))"
# Those that decide what a source means.
MEANING = (
    rf"{MACHINE}|-[DU]|-i(system|dirafter|nclude|macros)$|-std=|-w$|-W(?![lap],|error)"
    r"|-f(no-)?((un)?signed-char|wrapv|strict-aliasing|exceptions|rtti|openmp|short-enums)$"
)


def for_building(flags: Sequence[str]) -> tuple[str, ...]:
    """Those of a user's flags with which Clang builds their code, and links it."""
    kept = matching(flags, f"{MEANING}|-O[0-3sz]$|-g$|-ffp-contract=|-frounding-math")
    return (*kept, *for_linking(flags))


def for_linking(flags: Sequence[str]) -> tuple[str, ...]:
    return ("--driver-mode=g++", *(f for f in flags if re.match("-l|-L|-Wl,", f) or is_library(f)))


def compiler(flags: Sequence[str] = ()) -> Compiler:
    """It takes the C and C++ libraries of the host's compiler, as that is with `flags`."""
    host = toolchain.host_compiler(flags)
    if host.is_bundled:
        return host
    builtin = bundled.path("lib", "include")
    # Each compiler has its own stddef.h and kin, which come between the two libraries' headers.
    own = [d for d in host.include_dirs if os.path.isfile(os.path.join(d, "stdarg.h"))]
    includes = [builtin if d in own else d for d in host.include_dirs if os.path.isdir(d)]
    command = (
        *bundled.driver(),
        *(word for d in dict.fromkeys((*includes, *own)) for word in ("-idirafter", d)),
        *(f"-{flag}{d}" for d in host.library_dirs if os.path.isdir(d) for flag in "BL"),
    )
    programs = (command[0], *host.programs)
    return Compiler(command, "clang", "", (*includes, *own), host.library_dirs, programs)
