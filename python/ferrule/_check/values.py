"""Comparing results up to rounding, also with a reference, and making garbage for them."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ferrule._check.calls import Values

# The garbage patterns. Pattern 0 is zeros, which is what makes a faulty handler look right.
POISONS = (1, 2, 3)


def is_inexact(dtype: Any) -> bool:
    return bool(jnp.issubdtype(dtype, jnp.inexact))


def epsilon(dtype: Any) -> float:
    return float(jnp.finfo(dtype).eps) if is_inexact(dtype) else 0.0


def widen(values: Any) -> Values:
    return np.asarray(values).astype(np.complex128 if np.iscomplexobj(values) else np.float64)


def poison(dtype: np.dtype[Any], pattern: int) -> Values:
    """One element of garbage.

    Large, negative and NaN values each survive some uses (max, min, times zero) that erase others.
    """
    if pattern == 0:
        return np.zeros((), dtype)
    if dtype == np.bool_:
        return np.array(pattern != 2)
    if not is_inexact(dtype):
        return np.frombuffer(bytes([(0x5A, 0xA5, 0xFF)[pattern - 1]]) * dtype.itemsize, dtype)
    large = min(float(jnp.finfo(dtype).max) * 0.7, 7.654321e12)
    value = (large, -min(large, 23456.789), np.nan)[pattern - 1]
    return np.array(complex(value, value) if dtype.kind == "c" else value).astype(dtype)


def magnitude(arrays: Iterable[Values]) -> float:
    """The sum of all absolute values, which bounds what a reduction can lose to rounding."""
    sizes = (np.abs(widen(array)) for array in arrays if is_inexact(array.dtype))
    return sum(float(np.sum(size, where=np.isfinite(size))) for size in sizes)


def differing(got: Values, expected: Values, inputs: float = 0.0, slack: float = 1.0) -> Values:
    """Where two arrays differ by more than rounding. `inputs` is the operands' `magnitude`."""
    eps = max(epsilon(got.dtype), epsilon(expected.dtype))
    if eps == 0 or got.size == 0:
        return np.asarray(got != expected)
    if got.dtype == expected.dtype and got.tobytes() == expected.tobytes():
        return np.zeros(got.shape, bool)
    with np.errstate(all="ignore"):  # XLA's threads come here too.
        got, expected = widen(got), widen(expected)
        size = np.where(np.isfinite(expected), np.abs(expected), 0)
        relative = min(slack * eps**0.5, max(8 * eps, 0.02))
        # Sums of narrower floats are commonly carried in float32.
        cancelled = 4 * min(eps, 2.0**-23) * inputs / size.size
        tolerance = relative * (size + 0.25 * size.mean()) + cancelled
        same = (got == expected) | (np.isnan(got) & np.isnan(expected))
        return np.asarray(~(same | (np.abs(got - expected) <= tolerance)))


def show(value: Any) -> str:
    return f"{widen(value).item():.6g}" if is_inexact(np.asarray(value).dtype) else str(value)


def _as_numpy(leaf: Any) -> Any:
    if isinstance(leaf, jax.Array) and jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key):
        return leaf
    return np.array(leaf) if isinstance(leaf, jax.Array | np.ndarray) else leaf


def first_difference(
    reference: Callable[..., Any], args: Sequence[Any], results: list[Values]
) -> str | None:
    """Describes where `results`, the function's leaves, differ by more than rounding."""
    copies = jax.tree.map(_as_numpy, tuple(args))
    inputs = magnitude(leaf for leaf in jax.tree.leaves(copies) if isinstance(leaf, np.ndarray))
    try:
        wanted = reference(*copies)
    except (AttributeError, TypeError):  # It may be written for JAX's arrays, and use `.at`.
        wanted = reference(
            *jax.tree.map(lambda a: jnp.array(a) if type(a) is np.ndarray else a, args)
        )
    if len(results) == 1 and isinstance(wanted, list) and len(jax.tree.leaves(wanted)) > 1:
        wanted = np.array(wanted)
    leaves = [np.asarray(leaf) for leaf in jax.tree.leaves(wanted)]
    if len(leaves) != len(results):
        return f"The function returns {len(results)} arrays, and the reference {len(leaves)}."
    for index, (got, expected) in enumerate(zip(results, leaves, strict=True)):
        name = f"Result {index} ({got.dtype}[{','.join(map(str, got.shape))}]) of the function"
        if got.shape != expected.shape:
            return f"{name} has the shape {expected.shape} in the reference."
        if is_inexact(got.dtype) and got.dtype.kind == expected.dtype.kind:
            expected = expected.astype(min(got.dtype, expected.dtype, key=lambda d: d.itemsize))
        if (wrong := differing(got, expected, inputs, slack=4)).any():
            at = np.unravel_index(np.argmax(wrong), got.shape)
            place = f" at [{', '.join(map(str, at))}]" if at else ""
            return (
                f"{name} differs from the reference in {np.count_nonzero(wrong)} of {wrong.size} "
                f"elements: {show(got[at])} rather than {show(expected[at])}{place}."
            )
    return None
