"""The flags with which the host's compiler guards code that it builds as written.

They lead a fault to include/ferrule/cpu/guards.h, or make it one that src/runtime/rescue.h knows.
"""

import platform
import re

from ferrule._build import clang, toolchain
from ferrule._native import checked, compiler_warnings
from ferrule._source import Source

_START_THREAD = (
    "_ZNSt6thread15_M_start_threadESt10unique_ptrINS_6_StateESt14default_deleteIS1_EEPFvvE"
)
_WRAPPED = (
    *("__assert_fail", "pthread_create", _START_THREAD),
    *("malloc", "realloc", "aligned_alloc", "posix_memalign"),
    *(f"_Zn{kind}m{more}" for kind in "wa" for more in ("", "St11align_val_t", "RKSt9nothrow_t")),
)
WRAPPING = ("-DFERRULE_GUARDS_LIBRARY", *(f"-Wl,--wrap={name}" for name in _WRAPPED))

# UndefinedBehaviorSanitizer's checks.
_CHECKS = ("integer-divide-by-zero", "return", "vla-bound")
_BOUNDS = {"gcc": ("bounds-strict", "object-size"), "clang": ("array-bounds", "local-bounds")}
# The compiler defines these, so a kernel's value must not differ from its derivatives' unseen.
_OF_KERNELS = {"gcc": ("shift-exponent", "float-cast-overflow"), "clang": ("shift-exponent",)}

# Code may pun types, and a pointer to a local still reads what was written, after its scope.
_LENIENT = {
    "gcc": ("-fno-strict-aliasing", "-fstack-reuse=none", "-fno-lifetime-dse"),
    "clang": (
        *("-fno-strict-aliasing", "-Xclang", "-disable-lifetime-markers"),
        *(*clang.UNASSUMING, "-fno-builtin-malloc", "-fno-builtin-aligned_alloc"),
    ),
}

# A large frame must touch the end of the stack, and not step over it. GCC's way also reaches ahead
# of each call, so that a recursion overflows in the op's own code and not in `malloc`.
_PROBING = {
    "gcc": ("-fno-stack-clash-protection", "-fstack-check"),
    "clang": ("-fstack-clash-protection",),
}

# Only in an op that is inlined into its loop does GCC see which arrays share a length.
_INLINING = {"gcc": ("--param=comdat-sharing-probability=0",), "clang": ()}


def flags(source: Source, target: str = "cpu", is_kernel: bool = False) -> tuple[str, ...]:
    """For a build for the CPU. They ask for Ferrule's warnings too."""
    given = source.options.cxx_flags
    compiler = (clang.compiler if target == "clang" else toolchain.host_compiler)(given)
    family = compiler.family
    found = compiler_warnings.flags(family)
    if not checked.is_safe(source):
        return found
    found += _INLINING[family] + _LENIENT[family]
    if not re.search(r"gcc version 11\.|clang version 1[45]\.", compiler.version):
        found += ("-ftrivial-auto-var-init=zero",)
    # A sanitizer that the user asks for reports these faults itself, under the same symbols.
    if not any(flag.startswith("-fsanitize=") for flag in given):
        # They go without its runtime, which GCC's driver would always link.
        hidden = "-Wp," if family == "gcc" else ""
        checks = (*_CHECKS, *_BOUNDS[family], *_OF_KERNELS[family] * is_kernel)
        found += (*(f"{hidden}-fsanitize={each}" for each in checks), "-DFERRULE_GUARDS_UNDEFINED")
        found += ("-fno-sanitize-recover=all", "-fsanitize-recover=vla-bound")
        found += ("-fno-sanitize-link-runtime",) * (family == "clang")
    return found + WRAPPING + (_PROBING[family] if platform.machine() == "x86_64" else ())
