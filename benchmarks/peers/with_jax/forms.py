"""The register of forms, and the idioms that they share."""

import collections
import functools
from collections.abc import Callable
from typing import Any

import jax
from jax import Array, lax

Form = Callable[..., Array]

# By a problem's name and whether the row is of gradients, and then by label.
FORMS: dict[tuple[str, bool], dict[str, Form]] = collections.defaultdict(dict)


def form(
    name: str, label: str = "", values: bool = True, gradients: bool = True, **options: Any
) -> Callable[[Form], Form]:
    def register(function: Form) -> Form:
        for gradient in [False] * values + [True] * gradients:
            FORMS[name, gradient][label] = functools.partial(function, **options)
        return function

    return register


def in_chunks(function: Form, size: int, *arrays: Array) -> Array:
    """Works on `size` rows at a time, which stay in the cache, and keeps nothing for a gradient."""
    chunks = [a.reshape(-1, size, *a.shape[1:]) for a in arrays]
    out = lax.map(lambda chunk: jax.checkpoint(function)(*chunk), chunks)
    return out.reshape(-1, *out.shape[2:])


def take(array: Array, *index: Array) -> Array:
    return array.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def add(array: Array, index: Array, values: Array) -> Array:
    return array.at[index].add(values, mode="promise_in_bounds", wrap_negative_indices=False)
