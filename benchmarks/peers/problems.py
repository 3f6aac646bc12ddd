"""What a problem is, and what a contender makes of one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

Shape = tuple[int, ...]
# Gives the result, and in a row of gradients then the gradient by each of `wrt`.
Call = Callable[[], Sequence[Any]]
# A contender's ways to solve a problem, by their labels.
Variants = dict[str, Call]


@dataclass(frozen=True)
class Problem:
    name: str
    family: str  # The stem of the file in which each contender has it.
    args: tuple[np.ndarray, ...]
    wrt: tuple[int, ...]  # The arguments that the gradient is taken by.
    cotangent: np.ndarray  # The loss is its dot product with the result, whose shape it has.
    tolerance: float  # For the norm of an array's error, relative to the array's.


def empty(shape: Shape, dtype: DTypeLike = np.float32) -> np.ndarray:
    """An array that starts on a cache line, as XLA's do."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.empty(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)


def aligned(array: np.ndarray) -> np.ndarray:
    """A copy on a cache line, in 32 bits."""
    copy = empty(array.shape, np.int32 if array.dtype.kind == "i" else np.float32)
    copy[...] = array
    return copy
