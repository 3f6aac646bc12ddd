"""The ops of one load, by name."""

import difflib
import textwrap
from collections.abc import Iterable
from typing import Any

from ferrule._ops.op import Op


class Library:
    """Has each op as an attribute. `dir(ops)` lists them, and `help(ops)` describes them."""

    __module__ = "ferrule"

    def __init__(self, name: str, ops: Iterable[Op]) -> None:
        # Mangled, so that no op's name can collide with them.
        self.__name = name
        self.__ops = {op.__name__: op for op in ops}
        vars(self).update(self.__ops)
        self.__doc__ = f"The ops of {name}.\n" + "".join(
            f"\n{op.__name__}{op.__signature__}\n{textwrap.indent(op.__doc__ or '', '    ')}\n"
            for op in self.__ops.values()
        )

    def __getattr__(self, name: str) -> Op:
        close = difflib.get_close_matches(name, self.__ops, n=1)
        listed = f"it has {', '.join(self.__ops)}; an op needs a marker such as FERRULE_KERNEL"
        hint = f"did you mean {close[0]}?" if close else listed
        raise AttributeError(f"{self.__name} has no op {name}; {hint}")

    def __dir__(self) -> list[str]:
        return list(self.__ops)

    def __repr__(self) -> str:
        return f"<ferrule ops of {self.__name}: {', '.join(self.__ops)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Library, (self.__name, list(self.__ops.values()))
