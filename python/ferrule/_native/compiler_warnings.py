"""Passes on what the host's compiler says of the user's own lines as it builds an op."""

import linecache
import re
import warnings
import weakref

from ferrule._build import diagnostics
from ferrule._build.cache import Product
from ferrule._errors import CompileError
from ferrule._native import checked
from ferrule._source import Source

# Beyond the compiler's defaults: these mean garbage in a result. A parameter that is only set is
# how a helper's copy of an `Out` shows.
_ASKED = ("uninitialized", "unused-but-set-parameter")

# A function returns a way to its own local. A compiler would drop what was written there.
_DANGLING = re.compile(r"(?!.*may return).*\[-Wreturn-(stack-address|local-addr)\]")

_shown: weakref.WeakKeyDictionary[Source, set[object]] = weakref.WeakKeyDictionary()


def flags(family: str) -> tuple[str, ...]:
    """The user's `-Werror` must not apply to what the user did not ask for."""
    asked = (*_ASKED, "maybe-uninitialized") if family == "gcc" else _ASKED
    return tuple(f"-W{prefix}{name}" for name in asked for prefix in ("", "no-error="))


def show(source: Source, library: Product) -> None:
    """Each warning once, however many builds of the source repeat it. Raises `CompileError`."""
    own = {source.name, *(path for path, _ in source.snapshot.texts)}
    shown = _shown.setdefault(source, set())
    for file, line, text in diagnostics.warnings_in(library.log, own):
        if _DANGLING.match(text) and checked.is_safe(source):
            raise CompileError(f"{file}:{line}: {text}; return or capture the value itself")
        if (file, line, text) not in shown:
            shown.add((file, line, text))
            linecache.checkcache(file)  # Python shows the line, and may have read an older one.
            warnings.warn_explicit(text, UserWarning, file, line, module="ferrule")
