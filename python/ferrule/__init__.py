"""Ferrule runs your own C++ and CUDA code inside JAX programs."""

import importlib as _importlib
import typing as _typing

from ferrule import (
    _versions,  # noqa: F401 (first, as it refuses a JAX that the rest cannot use)
    cudasim,
)
from ferrule._callbacks.declaration import In, InOut, Out, Sum, callback
from ferrule._callbacks.targets import register_callback
from ferrule._check.api import check
from ferrule._check.report import Finding, Report, Unchecked
from ferrule._cli.notebook import load_ipython_extension  # noqa: F401
from ferrule._errors import CompileError
from ferrule._jax.targets import export
from ferrule._jax.waiting import block_until_ready
from ferrule._load import load, load_inline
from ferrule._ops.library import Library
from ferrule._ops.op import Op

__all__ = [
    "CompileError",
    "Finding",
    "In",
    "InOut",
    "Library",
    "Op",
    "Out",
    "Report",
    "Sum",
    "Unchecked",
    "block_until_ready",
    "callback",
    "check",
    "cudasim",
    "export",
    "load",
    "load_inline",
    "register_callback",
]

if not _typing.TYPE_CHECKING:  # A type checker would then accept any name.

    def __getattr__(name: str) -> object:
        # Warp is optional and slow to import, so `ferrule.warp` waits for its first use.
        if name != "warp":
            raise AttributeError(f"module 'ferrule' has no attribute {name!r}")
        try:
            return _importlib.import_module("ferrule.warp")
        except ImportError as error:
            raise AttributeError(str(error)) from error
