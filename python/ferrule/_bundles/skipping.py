"""Decides which failed builds an author would rather hear of than be stopped by."""

import re
from collections.abc import Sequence

from ferrule._bundles.manifest import Arguments
from ferrule._errors import CompileError
from ferrule._signature.model import Signature

# Ferrule's own assertion of the declaration fails after any mismatch, so it tells nothing.
_DELIBERATE = re.compile(r"static.assert\w* failed(?!.*Ferrule read)|constraints not satisfied")
_KINDS = {"float32": "real", "float64": "real", "float16": "narrow", "bfloat16": "narrow"}


def is_about_the_code(error: Exception) -> bool:
    """False if the compiler is missing or was stopped, or a header or a symbol is."""
    if not isinstance(error, CompileError):
        return True
    return bool(re.search(r"[\d)]: error", error.log)) and "fatal error" not in error.log


def is_unsuited(
    op: Signature, arguments: Arguments, error: Exception, built: Sequence[Arguments]
) -> bool:
    """Whether the op is not meant for these types, given those that it was `built` for.

    An op that builds for float32 and not for float64 has a bug, unless it says otherwise.
    """
    if not isinstance(error, CompileError):
        return True
    if not is_about_the_code(error):
        return False
    kinds = _kinds(op, arguments)
    return bool(_DELIBERATE.search(error.log)) or all(_kinds(op, b) != kinds for b in built)


def _kinds(op: Signature, arguments: Arguments) -> list[object]:
    """Of each type, its kind and the first parameter that has it too."""
    types = [str(arguments[name]) for name in op.types]
    return [(_KINDS.get(name) or name.strip("u0123456789"), types.index(name)) for name in types]


def reason(error: Exception) -> str:
    return str(error).partition("\n")[0]
