"""The flags that every build gets. A user's flags come after these, and so win."""

import platform
import re
from collections.abc import Sequence

HOST = (
    "-std=c++20",
    "-O3",
    "-fPIC",
    "-pthread",
    "-fvisibility=hidden",
    "-fvisibility-inlines-hidden",
    "-fno-math-errno",
    "-fno-trapping-math",
    "-fopenmp-simd",
)

FAMILY = {
    "gcc": (
        # Unique symbols would be shared between an edited source's old and new libraries.
        "-fno-gnu-unique",
        "--param=max-completely-peeled-insns=4000",
        # Each `?:` counts as a branch. An inner loop left rolled keeps the outer one scalar.
        "--param=max-peel-branches=1000",
        # A load sunk into a branch needs a mask to vectorise, and 16-bit loads have none.
        "-fno-tree-sink",
        # Threading copies code into both arms of a `?:`, and a vectorised loop runs every copy.
        "-fno-thread-jumps",
    ),
    "clang": (),
}

CUDA = (
    "-std=c++20",
    "-O3",
    "--expt-relaxed-constexpr",
    "--extended-lambda",
    # In a template this is only a warning, after which nvcc drops the code around the call.
    "--Werror=cross-execution-space-call",
    "--diag-suppress=1675",  # "Unrecognized GCC pragma": those are for the CPU's loops.
    "-Xcompiler=-fPIC,-fvisibility=hidden",
    "-Xcompiler=-include,ferrule/cuda/prelude.h",  # nvcc's own -include comes after CUDA's header.
    # A large frame of host code must touch the end of its stack, for the runtime to notice.
    "-Xcompiler=-fstack-clash-protection",
)

_WITH_VALUE = ("-D", "-U", "-isystem", "-idirafter", "-include", "-imacros")

# The oldest that CUDA 13 supports. Its PTX is included, which newer GPUs compile as they load it.
DEFAULT_CUDA_ARCHITECTURE = "sm_75"


def matching(flags: Sequence[str], pattern: str) -> tuple[str, ...]:
    """Those that start with `pattern`, with the values that follow them."""
    found, rest = [], iter(flags)
    for flag in rest:
        value = [next(rest, "")] if flag in _WITH_VALUE else []
        found += [flag, *value] if re.match(pattern, flag) else []
    return tuple(found)


def host_machine(given: Sequence[str]) -> tuple[str, ...]:
    """Flags for this CPU, unless the flags `given` choose one."""
    chosen = any(flag.startswith(("-march=", "-mcpu=")) for flag in given)
    machine = platform.machine()
    if machine == "x86_64":
        return (*(() if chosen else ("-march=native",)), "-mprefer-vector-width=512")
    return ("-mcpu=native",) if machine.startswith(("aarch64", "arm", "ppc")) and not chosen else ()


def cuda_machine(given: Sequence[str]) -> tuple[str, ...]:
    """The default architecture, unless the flags `given` choose one."""
    choices = ("-arch", "--gpu-architecture", "-gencode", "--generate-code")
    chosen = any(flag.startswith(choices) for flag in given)
    return () if chosen else (f"-arch={DEFAULT_CUDA_ARCHITECTURE}",)
