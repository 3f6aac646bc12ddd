"""The levels of CPU that a bundle is built for, and those that this process can run."""

import os
import platform
import sys

from ferrule import _runtime

CUDA = "cuda"
BASELINE = "baseline"

# Each level with its flags, the narrowest first.
_LEVELS: dict[str, dict[str, tuple[str, ...]]] = {
    "x86_64": {
        BASELINE: ("-march=x86-64",),
        "x86-64-v3": ("-march=x86-64-v3",),
        "x86-64-v4": ("-march=x86-64-v4",),
    },
    "aarch64": {BASELINE: ("-march=armv8-a",)},
    "ppc64le": {BASELINE: ("-mcpu=power8",)},
}


def this_machine() -> str:
    return f"{sys.platform}-{platform.machine()}"


def levels() -> dict[str, tuple[str, ...]]:
    """Elsewhere, Ferrule gives the compiler no flag for the CPU in any build."""
    return _LEVELS.get(platform.machine(), {BASELINE: ()})


def usable_levels() -> list[str]:
    """The widest first. FERRULE_CPU can rule out the wider ones."""
    known = list(levels())
    limit = os.environ.get("FERRULE_CPU") or known[-1]
    if limit not in known:
        raise ValueError(f"FERRULE_CPU must be one of {', '.join(known)}, got {limit!r}")
    return known[min(_runtime.wide_x86_levels(), known.index(limit)) :: -1]
