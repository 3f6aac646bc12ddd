"""`ferrule.block_until_ready`: where a failure on a GPU surfaces, if nothing has reported it."""

import atexit
import contextlib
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
    try:
        jax.block_until_ready(results)
    except jax.errors.JaxRuntimeError as error:
        # What the other results report would otherwise fail some later call.
        for each in jax.tree.leaves(results):
            with contextlib.suppress(jax.errors.JaxRuntimeError):
                jax.block_until_ready(each)
        for failure in iter(_runtime.take_cuda_failure, None):
            error.add_note(failure)
        raise
    if failures := list(iter(_runtime.take_cuda_failure, None)):
        raise jax.errors.JaxRuntimeError("\n".join(failures))
    return results


@atexit.register
def _print_unreported_failures() -> None:
    for failure in iter(_runtime.take_cuda_failure, None):
        print(f"ferrule: {failure}", file=sys.stderr)
