"""Packs static values as the `FerruleStatic` array of `ferrule/abi.h`.

As bytes they also stay apart in JAX's caches, where `1 == 1.0` and `0.0 == -0.0`.
"""

import struct
from collections.abc import Sequence

from ferrule._signature.model import Value

_SLOT = 8


def pack(values: Sequence[Value | bytes]) -> bytes:
    """Each value must already have the Python type that matches its parameter."""
    slots, text = bytearray(), bytearray()
    for value in values:
        if isinstance(value, str | bytes):
            encoded = value.encode(errors="surrogateescape") if isinstance(value, str) else value
            slots += struct.pack("=II", _SLOT * len(values) + len(text), len(encoded))
            text += encoded + b"\0"  # For `data()` handed to a C function.
        elif isinstance(value, float):
            slots += struct.pack("=d", value)
        else:
            slots += struct.pack("=q" if value < 0 else "=Q", value)
    return bytes(slots + text)


def unpack_text(packed: bytes, count: int) -> list[str]:
    """The inverse of `pack`, for `count` strings."""
    spans = struct.iter_unpack("=II", packed[: _SLOT * count])
    return [packed[at : at + size].decode(errors="surrogateescape") for at, size in spans]
