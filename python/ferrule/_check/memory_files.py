"""Files that exist only in memory."""

import ctypes
import os

_CLOSE_ON_EXEC = 1
_libc = ctypes.CDLL(None, use_errno=True)


def create() -> int:
    """A new one's descriptor. Conda's Python is built for an old C library, and lacks the call."""
    descriptor: int = _libc.memfd_create(b"ferrule-check", _CLOSE_ON_EXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor
