"""A callback's view of CUDA memory, and the stream on which it runs."""

import ctypes
import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from ferrule import _callback
from ferrule._callbacks.context import Context

_DLPACK_CUDA = 2
_DLPACK_KINDS = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}
_DLPACK_NAMES = {
    "bfloat16": 4,
    "float8_e3m4": 7,
    "float8_e4m3": 8,
    "float8_e4m3b11fnuz": 9,
    "float8_e4m3fn": 10,
    "float8_e4m3fnuz": 11,
    "float8_e5m2": 12,
    "float8_e5m2fnuz": 13,
    "float8_e8m0fnu": 14,
}
# Both protocols spell CUDA's null stream as 1.
_NULL_STREAM = 1
_NO_SYNC = -1


@dataclass(eq=False, repr=False, slots=True)
class CudaArray:
    """A row-major buffer on a CUDA device, valid until the callback returns."""

    _pointer: int | None  # src/callback/invocation.h clears it.
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    writable: bool
    _context: Context

    @property
    def data(self) -> int:
        """The device address of the first element."""
        if self._pointer is None:
            raise RuntimeError(f"{self!r} was kept after its callback returned; keep a copy")
        return self._pointer

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return {
            "version": 3,
            "shape": self.shape,
            "typestr": self.dtype.str,
            "strides": None,
            "data": (self.data if self.size else 0, not self.writable),
            "stream": self._context.stream or _NULL_STREAM,
        }

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CUDA, self._context.device

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError(f"{self!r} can only be viewed, on its own device; copy the view")
        # To name no stream is to name the null stream, with which XLA's does not synchronise.
        if (stream or _NULL_STREAM) not in (_NO_SYNC, self._context.stream or _NULL_STREAM):
            used = f"stream {stream:#x}" if stream else "the default stream, as none was named,"
            raise BufferError(
                f"{self!r} belongs to XLA's stream {self._context.stream:#x}, and work on {used} "
                "would race with XLA's; make ctx.stream the current stream first, or call "
                "__dlpack__(stream=ctx.stream) and queue the work there"
            )
        code = _DLPACK_NAMES.get(self.dtype.name) or _DLPACK_KINDS[self.dtype.kind]
        describe = _callback.cuda_tensor if self.writable else _callback.read_only_cuda_tensor
        return describe(self, code, self._context.device).__dlpack__(max_version=max_version)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        # Without this, NumPy would make an array that holds one object.
        raise TypeError(
            f"NumPy cannot read {self!r}; where ctx.platform is 'cuda', use a GPU library, as in "
            "cupy.from_dlpack(x)"
        )

    def __repr__(self) -> str:
        sizes = ",".join(map(str, self.shape))
        return f"<{self.dtype.name}[{sizes}] on cuda:{self._context.device}>"


def call_on_cuda(
    context: Context,
    function: Callable[..., Any],
    args: tuple[Any, ...],
    keywords: dict[str, Any] | None,
) -> Any:
    """Calls `function`, with XLA's device and stream current in CuPy if the program uses CuPy."""
    # None while CuPy is absent, and while another thread is still importing it.
    cuda = getattr(sys.modules.get("cupy"), "cuda", None)
    if cuda is None:
        result = function(*args, **keywords or {})
        if "cupy" in sys.modules:
            raise RuntimeError(
                "CuPy was imported while the callback ran, too late to be given XLA's stream; "
                "import it beforehand"
            )
        return result
    with cuda.Device(context.device), _cupy_stream(cuda, context):
        return function(*args, **keywords or {})


def _cupy_stream(cuda: Any, context: Context) -> Any:
    if hasattr(cuda.Stream, "from_external"):  # CuPy 14 deprecates `ExternalStream` for this.
        return cuda.Stream.from_external(context)
    return cuda.ExternalStream(context.stream, context.device)


def fill_on_cuda(target: int, source: int, size: int, stream: int) -> None:
    """Queues a copy of `size` bytes on `stream`; of zeros, if `source` is null."""
    to, count, on = ctypes.c_uint64(target), ctypes.c_size_t(size), ctypes.c_void_p(stream)
    if source:
        status = _driver().cuMemcpyDtoDAsync_v2(to, ctypes.c_uint64(source), count, on)
    else:
        status = _driver().cuMemsetD8Async(to, ctypes.c_ubyte(0), count, on)
    if status:
        raise RuntimeError(f"CUDA's driver could not set a result's starting value: error {status}")


@cache
def _driver() -> ctypes.CDLL:
    # XLA has loaded it already, and has made the call's context current.
    return ctypes.CDLL("libcuda.so.1")
