"""Which of a kernel's arrays can carry derivatives."""

from ferrule._programs.instance import Instance, dtype_of
from ferrule._signature.model import ArrayParam


def is_inexact(array: ArrayParam) -> bool:
    return "float" in dtype_of(array) or "complex" in dtype_of(array)


def inexact(primal: Instance) -> tuple[ArrayParam, ...]:
    return tuple(filter(is_inexact, primal.signature.arrays))


def is_wide(array: ArrayParam) -> bool:
    return dtype_of(array) in ("float64", "complex128")


def in_precision(array: ArrayParam, wide: bool) -> str:
    """The real or complex type of 32 or 64 bits."""
    if "complex" in dtype_of(array):
        return "complex128" if wide else "complex64"
    return "float64" if wide else "float32"
