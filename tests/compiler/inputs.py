"""Gets what Ferrule would give its compiler for a call, and builds nothing from it."""

import contextlib
from unittest import mock

import jax

from ferrule import _compiler


class _CapturedError(Exception):
    pass


def compiler_input(function, *args):
    """LLVM's text and the request, for the first kernel whose result `function` needs."""
    found = []

    def capture(llvm, request):
        found.append((llvm, request))
        raise _CapturedError

    with mock.patch.object(_compiler, "compile", capture), contextlib.suppress(_CapturedError):
        jax.jit(function).lower(*args)
    return found[0]
