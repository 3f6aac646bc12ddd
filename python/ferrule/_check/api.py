"""`ferrule.check` and the validation of its arguments."""

import math
from collections.abc import Callable
from typing import Any

import jax

from ferrule._check.report import Report


def check(
    fn: Callable[..., Any],
    *args: Any,
    reference: Callable[..., Any] | None = None,
    timeout: float = 15.0,
) -> Report:
    """Examines every FFI call that `fn(*args)` makes, whoever wrote the handler.

    `fn` must work under `jax.jit`. Its handlers run many times, on the CPU and in child processes
    alone, so they cannot harm this one. Derivative and batching rules are tested too.

    `reference` takes the same arguments, as NumPy arrays, and returns what `fn` should. A handler
    that runs for more than `timeout` seconds, plus one for each megabyte, counts as hung.
    """
    if not callable(fn):
        raise TypeError(
            f"check: fn must be a function, got {type(fn).__name__}; write check(fn, x) rather "
            "than check(fn(x))"
        )
    if reference is not None and not callable(reference):
        raise TypeError(
            f"check: reference must be a function of the same arguments as fn, got "
            f"{type(reference).__name__}; for a fixed value, pass lambda *args: value"
        )
    if not isinstance(timeout, int | float) or not 0 < timeout < math.inf:
        raise ValueError(f"check: timeout must be a positive number of seconds, got {timeout!r}")
    if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(args)):
        raise TypeError("check: the arguments are tracers; call it outside jit, vmap and grad")
    # Most programs never check anything, and should not wait for the checker to load.
    from ferrule._check.session import run_check

    return run_check(fn, args, reference, timeout)
