"""The native trampoline, given the Python that it needs: its rare paths, and JAX's switches."""

import contextlib
import functools
import gc
import traceback
from typing import Any, NoReturn

import jax
import numpy as np

from ferrule import _callback as trampoline
from ferrule._callbacks.context import Context
from ferrule._callbacks.cuda import CudaArray, call_on_cuda, fill_on_cuda
from ferrule._callbacks.rebinding import NeverWritten
from ferrule._jax.compat import trace_settings

__all__ = ["trampoline"]

_NO_JAX = (
    "a callback cannot compute with JAX, whose work may queue behind the callback and wait for "
    "ever; use NumPy inside it, move the JAX work out of it, or use jax.pure_callback"
)


class _Refusal(jax.core.Trace):  # type: ignore[misc,unused-ignore]
    """The current trace inside a callback, through which every JAX operation would pass."""

    def _refuse(self, *args: Any, **params: Any) -> NoReturn:
        raise RuntimeError(_NO_JAX)

    process_primitive = stage_value = process_call = process_shard_map = _refuse
    process_custom_jvp_call = process_custom_vjp_call = _refuse


def _describe(error: BaseException) -> bytes:
    """The message of a failed call: the exception first, then its traceback."""
    if isinstance(error, NeverWritten):
        return str(error).encode()
    summary = traceback.format_exception_only(error)[0].strip()
    if "no_execution" in summary:  # A compiled function passes through no trace.
        summary = _NO_JAX
    text = f"{summary}\n\n{''.join(traceback.format_exception(error))}"
    # XLA takes a C string.
    return text.replace("\0", "\\0").encode(errors="backslashreplace")


def _find_views(array: np.ndarray[Any, Any]) -> list[np.ndarray[Any, Any]]:
    """The arrays that view `array` and that some container holds. Releases its memoryviews.

    The collector does not track arrays, nor tuples and dicts that hold nothing else, so these
    are found through the objects that refer to them.
    """
    start = array.ctypes.data
    views, seen = [], {id(array)}
    pending = gc.get_objects()
    while pending:
        holder = pending.pop()
        for item in gc.get_referents(holder):
            kind = type(item)
            if id(item) in seen:
                continue
            if issubclass(kind, np.ndarray):
                seen.add(id(item))
                if item.base is not None and start <= item.ctypes.data < start + array.nbytes:
                    views.append(item)
            elif kind is memoryview:
                with contextlib.suppress(ValueError, BufferError):  # Released already, or lent on.
                    if _derives_from(item.obj, array):
                        item.release()
            elif kind in (tuple, dict) and not gc.is_tracked(item):
                seen.add(id(item))
                pending.append(item)
    return [view for view in views if _derives_from(view, array)]


def _derives_from(view: Any, array: np.ndarray[Any, Any]) -> bool:
    # Other arrays may lie in the same memory, such as the caller's own view of an input.
    while view is not None and view is not array:
        view = getattr(view, "base", None)
    return view is array


trampoline.configure(
    context=functools.lru_cache(maxsize=1024)(Context),
    cuda_array=CudaArray,
    call_on_cuda=call_on_cuda,
    fill_on_cuda=fill_on_cuda,
    describe=_describe,
    find_views=_find_views,
    without_jax=[
        (setting.swap_local, setting.set_local, value)
        for setting, value in [*trace_settings(_Refusal()), (jax.no_execution, True)]
    ],
)
