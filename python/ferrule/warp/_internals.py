"""Everything that we need of Warp beyond its public interface."""

import re
import threading
from functools import cache
from typing import Any

import warp as wp
from warp._src import codegen as _codegen
from warp._src import context as _context
from warp._src.types import array_t as ArrayDescriptor
from warp._src.types import matches_array_class

__all__ = ["ArrayDescriptor"]

INT32_MAX = 2**31 - 1
_CUDA_BLOCK_DIM = 256
_BLOCK_WIDE = re.compile(r"\b(tile|tile_\w+|untile|block_dim)\s*\(")


def is_plain_array(annotation: Any) -> bool:
    return bool(matches_array_class(annotation, wp.array))


def element_layout(dtype: Any) -> tuple[Any, tuple[int, ...]]:
    """The scalar type and the shape of one element, which may be a vector or a matrix."""
    return getattr(dtype, "_wp_scalar_type_", dtype), tuple(getattr(dtype, "_shape_", ()))


def kernel_annotations(kernel: Any) -> dict[str, Any]:
    return {argument.label: argument.type for argument in kernel.adj.args}


@cache
def thread_use(kernel: Any) -> tuple[int, bool]:
    """The number of axes that `wp.tid()` counts, and whether a block's threads may cooperate."""
    functions = [kernel]
    for function in functions:
        called = function.adj.get_references()[2]
        functions += [each for each in called if not each.is_builtin() and each not in functions]
    cooperates = any(
        _BLOCK_WIDE.search(each.adj.source) or getattr(each, "native_snippet", None)
        for each in functions
    )
    return kernel.adj.kernel_dim if _codegen._uses_tid_call(kernel.adj) else 0, cooperates


def array_at(address: int, like: Any) -> Any:
    """A new `wp.array` like one that was made from a pointer, for a tenth of the cost."""
    array = object.__new__(wp.array)
    vars(array).update(vars(like), ptr=address)
    return array


def block_dim_on(device: Any, requested: int | None, cpu_blocks: bool | None) -> int:
    """The block size of a launch, which `wp.launch` then takes as it is.

    On the CPU it is 1 unless `cpu_blocks`, for which `None` means Warp's setting of the moment.
    """
    size = _context._resolve_launch_block_dim(device, requested, enable_cpu_blocks=cpu_blocks)
    return _context._ResolvedBlockDim(size)  # type: ignore[no-any-return]


def check_launch_dims(kernel: Any, dims: tuple[Any, ...], block_dim: int | None) -> None:
    """Raises `ValueError` if `wp.tid()` would overflow, on either platform."""
    if all(isinstance(size, int) for size in dims) and max(dims) > INT32_MAX:
        wp.init()
        for size in (block_dim or _CUDA_BLOCK_DIM, 1):
            kernel.module.get_module_hash(size)
            _context._build_kernel_launch_bounds(dims, kernel, size)


class _DefaultDevice(threading.local):
    """Warp's default device, or `device` on a thread that has set it."""

    device: Any = None

    def __get__(self, runtime: Any, owner: Any = None) -> Any:
        if runtime is None:
            return self
        return vars(runtime)["default_device"] if self.device is None else self.device

    def __set__(self, runtime: Any, device: Any) -> None:
        if self.device is None:
            vars(runtime)["default_device"] = device
        else:
            self.device = device


override = _DefaultDevice()


@cache
def allow_overriding_default_device() -> None:
    """Warp has one default device for the process. Calls on two devices run on two threads at
    once, and would launch on each other's device, as would the user's own thread."""
    wp.init()
    _context.Runtime.default_device = override
