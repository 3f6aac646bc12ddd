"""Passes on what the host's compiler says of the user's own lines as it builds an op."""

import weakref

from ferrule._build import diagnostics, toolchain
from ferrule._build.cache import Product
from ferrule._source import Source

# Beyond the compiler's defaults: these mean garbage in a result. A parameter that is only set is
# how a helper's copy of an `Out` shows.
_ASKED = {
    "gcc": ("uninitialized", "maybe-uninitialized", "unused-but-set-parameter"),
    "clang": ("uninitialized", "unused-but-set-parameter"),
}

_shown: weakref.WeakKeyDictionary[Source, set[diagnostics.Doubt]] = weakref.WeakKeyDictionary()


def flags(source: Source) -> tuple[str, ...]:
    return flags_for(toolchain.host_compiler(source.options.cxx_flags).family)


def flags_for(family: str) -> tuple[str, ...]:
    """The user's `-Werror` must not apply to what the user did not ask for."""
    return tuple(f"-W{prefix}{name}" for name in _ASKED[family] for prefix in ("", "no-error="))


def show(source: Source, library: Product) -> None:
    """Each warning once, however many builds of the source repeat it."""
    own = {source.name, *(path for path, _ in source.unit.snapshot.texts)}
    shown = _shown.setdefault(source, set())
    for doubt in diagnostics.warnings_in(library.log, own):
        if doubt not in shown:
            shown.add(doubt)
            doubt.warn()
