"""Compares a function's results with those of a reference."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ferrule._check.calls import Values
from ferrule._check.values import differing, is_inexact, magnitude, show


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
