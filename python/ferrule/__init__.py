"""Ferrule runs your own C++ and CUDA code inside JAX programs."""

from ferrule._callbacks.targets import register_callback
from ferrule._errors import CompileError

__all__ = [
    "CompileError",
    "register_callback",
]
