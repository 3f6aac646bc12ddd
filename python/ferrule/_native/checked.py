"""Checked builds: how a load asks for them, and what they change in a build.

Being checked is a macro among a source's options. It is therefore part of the op's identity and of
its pickle, and every build of the source, a derivative's too, checks its indices.
"""

import os
import sys
from dataclasses import replace

from ferrule._build import toolchain
from ferrule._build.options import BuildOptions
from ferrule._signature.model import Signature
from ferrule._source import Source

# Marks a CUDA job that the simulator must instrument.
WATCHED = "-DFERRULE_CHECKED_WATCHED"

_MACRO, _UNSAFE = "FERRULE_CHECKED", "FERRULE_UNSAFE"
_WRAPPED = ("memcpy", "memmove", "memset")

# Past -O1 a compiler may load what the source does not.
_SEEING = ("-O1", "-DFERRULE_CHECKED_HOOKS", "-U__SANITIZE_THREAD__", "-U_FORTIFY_SOURCE")
# ThreadSanitizer's instrumentation without its runtime, which GCC's driver would always link.
_INSTRUMENTING = {
    "gcc": ("-Wp,-fsanitize=thread", "--param=tsan-instrument-func-entry-exit=0", "-Wno-tsan"),
    "clang": (
        *("-fsanitize=thread", "-fno-sanitize-link-runtime"),
        *("-fno-sanitize-thread-func-entry-exit", "-fno-sanitize-thread-atomics"),
        *("-mllvm", "-tsan-instrument-read-before-write"),
    ),
}


def with_checks(options: BuildOptions, checked: bool | None) -> BuildOptions:
    """`options`, for a load with the keyword `checked`. None leaves the choice to FERRULE_CHECK."""
    if checked is None:
        setting = os.environ.get("FERRULE_CHECK", "")
        if setting not in ("", "0", "1"):
            raise ValueError(f"FERRULE_CHECK must be 0 or 1, got {setting!r}")
        checked = setting == "1"
    if checked not in (True, False):
        raise TypeError(f"checked must be True, False or None, got {checked!r}")
    defines = {**dict(options.defines), _MACRO: "1"}
    return replace(options, defines=tuple(sorted(defines.items()))) if checked else options


def with_safety(options: BuildOptions, safe: bool) -> BuildOptions:
    """`options`, for a load with the keyword `safe`. A checked build is always safe."""
    if safe not in (True, False):
        raise TypeError(f"safe must be True or False, got {safe!r}")
    defines = dict(options.defines)
    if safe or _MACRO in defines:
        return options
    return replace(options, defines=tuple(sorted({**defines, _UNSAFE: "1"}.items())))


def is_safe(source: Source) -> bool:
    return _UNSAFE not in dict(source.options.defines)


def is_checked(source: Source) -> bool:
    return _MACRO in dict(source.options.defines)


def run(source: Source, signature: Signature, loop: str, platform: str = "cpu") -> str:
    """The entry's function, given that of an unchecked build with `{}` in place of its `Op`."""
    if not is_checked(source):
        return loop.format("Op")
    scope = "checked" if platform == "cpu" else "checked::on_cuda"
    watched, whole_batch = loop.format(f"{scope}::Watched<Op>"), str(signature.whole_batch).lower()
    return f"{scope}::run<Op, {watched}, checked::Kind::{signature.kind.value}, {whole_batch}>"


def headers(source: Source, platform: str = "cpu") -> str:
    """What glue that uses `run` must include."""
    header = "launch.h" if platform == "cpu" else "cuda.h"
    return f"#include <ferrule/checked/{header}>\n" if is_checked(source) else ""


def flags(source: Source, platform: str = "cpu") -> tuple[str, ...]:
    """The flags with which a checked build sees the op's loads and stores."""
    if platform != "cpu":
        return (WATCHED,) if is_checked(source) else ()
    given = source.options.cxx_flags
    sanitizers = {name for f in given if f.startswith("-fsanitize=") for name in f[11:].split(",")}
    if not is_checked(source) or sanitizers & {"address", "thread", "memory", "leak", "hwaddress"}:
        return ()  # A compiler takes only one of these.
    wraps = ["-DFERRULE_CHECKED_WRAPS", *(f"-Wl,--wrap={name}" for name in _WRAPPED)]
    return (
        *_SEEING,
        *_INSTRUMENTING[toolchain.host_compiler(given).family],
        *(f"-fno-builtin-{name}" for name in _WRAPPED),
        *(() if sys.platform == "darwin" else wraps),
    )
