"""How a load asks for a checked or an unsafe build.

Each is a macro among a source's options. It is therefore part of the op's identity and of its
pickle, and holds for every build of the source, a derivative's too.
"""

import os
from dataclasses import replace

from ferrule._build.options import BuildOptions
from ferrule._source import Source

_MACRO, _UNSAFE = "FERRULE_CHECKED", "FERRULE_UNSAFE"


def with_checks(options: BuildOptions, safe: bool, checked: bool | None) -> BuildOptions:
    """`options`, for a load with these keywords. None leaves the choice to FERRULE_CHECK."""
    if checked is None:
        setting = os.environ.get("FERRULE_CHECK", "")
        if setting not in ("", "0", "1"):
            raise ValueError(f"FERRULE_CHECK must be 0 or 1, got {setting!r}")
        checked = setting == "1"
    if checked not in (True, False):
        raise TypeError(f"checked must be True, False or None, got {checked!r}")
    if safe not in (True, False):
        raise TypeError(f"safe must be True or False, got {safe!r}")
    defines = dict(options.defines)
    if checked:
        defines[_MACRO] = "1"
    if not safe and _MACRO not in defines:  # A checked build is always safe.
        defines[_UNSAFE] = "1"
    return replace(options, defines=tuple(sorted(defines.items())))


def is_safe(source: Source) -> bool:
    return _UNSAFE not in dict(source.options.defines)


def is_checked(source: Source) -> bool:
    return _MACRO in dict(source.options.defines)
