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
_WRAPPED = ("__assert_fail", "pthread_create", _START_THREAD, "malloc", "_Znwm", "_Znam")
WRAPPING = ("-DFERRULE_GUARDS_LIBRARY", *(f"-Wl,--wrap={name}" for name in _WRAPPED))

# UndefinedBehaviorSanitizer's checks without its runtime, which GCC's driver would always link.
_CHECKING = {
    "gcc": tuple(
        f"-Wp,-fsanitize={check}"
        for check in ("integer-divide-by-zero", "return", "bounds-strict", "object-size")
    ),
    "clang": (
        "-fsanitize=integer-divide-by-zero,return,array-bounds,local-bounds",
        "-fno-sanitize-link-runtime",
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


def flags(source: Source, target: str = "cpu") -> tuple[str, ...]:
    """For a build for the CPU. They ask for Ferrule's warnings too."""
    given = source.options.cxx_flags
    compiler = (clang.compiler if target == "clang" else toolchain.host_compiler)(given)
    family = compiler.family
    found = compiler_warnings.flags(family)
    if not checked.is_safe(source):
        return found
    found += _INLINING[family]
    if not re.search(r"gcc version 11\.|clang version 1[45]\.", compiler.version):
        found += ("-ftrivial-auto-var-init=zero",)
    # A sanitizer that the user asks for reports these faults itself, under the same symbols.
    if not any(flag.startswith("-fsanitize=") for flag in given):
        found += ("-DFERRULE_GUARDS_UNDEFINED", *_CHECKING[family], "-fno-sanitize-recover=all")
    return found + WRAPPING + (_PROBING[family] if platform.machine() == "x86_64" else ())
