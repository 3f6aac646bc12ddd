from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

def configure(**helpers: Any) -> None: ...
def add_target(
    name: str, cuda: bool, graph_compatible: bool, function: Callable[..., Any], /
) -> int: ...
def replace_function(slot: int, function: Callable[..., Any], /) -> None: ...
def handler(slot: int, /) -> Any: ...
def make_entry(
    *,
    cuda: bool,
    prepare: Callable[[bytes], Callable[..., Any]],
    parameters: Iterable[tuple[str, str, np.dtype[Any], Iterable[int], bool]],
    context_keyword: str | None,
    by_address: bool,
    runs_empty: bool,
) -> Any:
    """A capsule of a `FerruleEntry`, for the runtime to adopt once.

    `prepare` takes a call's packed static values and gives the function to run. That gets a view
    by keyword for each of `parameters` (name, role, dtype, the extents that are its shape, and
    whether a batch axis leads them); with `by_address`, it gets a list of (address, shape), the
    number of their first batch member, and the context. With `runs_empty` it also runs, once, for
    a batch with no members.
    """

def dlpack_capsule(array: Any, type_code: int, versioned: bool, /) -> Any: ...
