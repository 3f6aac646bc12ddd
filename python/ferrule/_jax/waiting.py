"""`ferrule.block_until_ready`: where a failure on a GPU surfaces, if nothing has reported it."""

import atexit
import sys
from typing import TypeVar

import jax

from ferrule import _runtime

_Tree = TypeVar("_Tree")


def block_until_ready(results: _Tree) -> _Tree:
    """`jax.block_until_ready`, which also raises the failure of any op that has run on a GPU.

    A call on a GPU returns before its kernel runs. A failed `require` or `Sum` index therefore
    fails the next call of an op on that device, or this function, whichever comes first.

    Raises:
      jax.errors.JaxRuntimeError: An op failed. Its results, and all that was computed from them,
        are invalid. The device can still be used.
    """
    failures = []
    for each in jax.tree.leaves(results):  # All of them, or the rest would fail a later call.
        try:
            jax.block_until_ready(each)
        except jax.errors.JaxRuntimeError as error:
            failures.append(str(error))
    failures += iter(_runtime.take_cuda_failure, None)
    if failures:
        raise jax.errors.JaxRuntimeError("\n".join(dict.fromkeys(failures)))
    return results


@atexit.register
def _print_unreported_failures() -> None:
    for failure in iter(_runtime.take_cuda_failure, None):
        print(f"ferrule: {failure}", file=sys.stderr)
