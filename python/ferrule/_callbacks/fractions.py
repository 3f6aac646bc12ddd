"""Refuses to drop a fraction in a result whose type became an integer by promotion."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

# Those that store into their first argument, with the position and the name of the values.
_STORING: dict[object, tuple[int, str]] = {
    np.copyto: (1, "src"),
    np.fill_diagonal: (1, "val"),
    np.putmask: (2, "values"),
}


class _Whole(np.ndarray[Any, Any]):
    """A plain call of a ufunc, as in `y += 0.5`, refuses such a cast itself. Little else does."""

    def __setitem__(self, index: Any, value: Any) -> None:
        super().__setitem__(index, self.whole(value))

    def fill(self, value: Any) -> None:
        super().fill(self.whole(value))

    def put(self, indices: Any, values: Any, mode: Any = "raise") -> None:
        super().put(indices, self.whole(values), mode)

    @property
    def flat(self) -> Any:
        return self.reshape(-1).view(_Flat) if self.flags.c_contiguous else super().flat

    @flat.setter
    def flat(self, value: Any) -> None:
        np.asarray(self).flat = self.whole(value)  # type: ignore[misc]

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
        if function in _STORING and args and args[0] is self:
            position, name = _STORING[function]
            self.whole(args[position] if position < len(args) else keywords.get(name))
        return super().__array_function__(function, types, args, keywords)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **keywords: Any) -> Any:
        run, outs = getattr(ufunc, method), keywords.pop("out", ())
        plain = [_plain(each) for each in inputs]
        if method == "at" and inputs[0] is self and np.asarray(inputs[-1]).dtype.kind == "f":
            run(floats := plain[0].astype(float), *plain[1:])  # Two halves then add up to one.
            return self.__setitem__(plain[1], floats[plain[1]])
        keywords = {name: _plain(value) for name, value in keywords.items()}
        casts = method != "__call__" or "casting" in keywords
        if casts and outs and isinstance(outs[0], _Whole) and keywords.get("where", True) is True:
            outs[0].whole(run(*plain, **keywords))
        result = run(*plain, **keywords | ({"out": tuple(map(_plain, outs))} if outs else {}))
        return outs[0] if len(outs) == 1 else result

    def whole(self, value: Any) -> Any:
        given = np.asarray(value)
        truncates = self.dtype.kind in "biu" and given.dtype.kind == "f"
        if truncates and (np.trunc(given) != given).any():
            raise TypeError(
                f"the result is {self.dtype}, as the arguments are, and would lose a fraction; "
                "pass floats, declare the result with dtype=float, or round the value"
            )
        return value


class _Flat(_Whole):
    """NumPy's iterator takes values of any shape, and repeats them."""

    def __setitem__(self, index: Any, value: Any) -> None:
        np.asarray(self).flat[index] = self.whole(value)


def _plain(value: Any) -> Any:
    return np.asarray(value) if isinstance(value, _Whole) else value


def refusing_fractions(function: Callable[..., Any], results: Sequence[str]) -> Callable[..., Any]:
    def call(**given: Any) -> Any:
        views = {name: given[name].view(_Whole) for name in results}
        returned = function(**given | views)
        parts = returned if isinstance(returned, tuple) else (returned,)
        return next((p for p in parts if not any(p is v for v in (None, *views.values()))), None)

    return call
