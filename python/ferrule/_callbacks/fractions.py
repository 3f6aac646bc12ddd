"""Refuses to drop a fraction in a result whose type became an integer by promotion."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np


class _Whole(np.ndarray[Any, Any]):
    """NumPy's ufuncs refuse such a cast themselves. Its assignments do not."""

    def __setitem__(self, index: Any, value: Any) -> None:
        super().__setitem__(index, self._whole(value))

    def fill(self, value: Any) -> None:
        super().fill(self._whole(value))

    def _whole(self, value: Any) -> Any:
        given = np.asarray(value)
        if (
            self.dtype.kind in "biu"
            and given.dtype.kind == "f"
            and (np.trunc(given) != given).any()
        ):
            raise TypeError(
                f"the result is {self.dtype}, as the arguments are, and would lose a fraction; "
                "pass floats, declare the result with dtype=float, or round the value"
            )
        return value


def refusing_fractions(function: Callable[..., Any], results: Sequence[str]) -> Callable[..., Any]:
    def call(**given: Any) -> Any:
        views = {name: given[name].view(_Whole) for name in results}
        returned = function(**given | views)
        parts = returned if isinstance(returned, tuple) else (returned,)
        return next((p for p in parts if not any(p is v for v in (None, *views.values()))), None)

    return call
