"""Catches `y = value` written for `y[...] = value`, which would leave a result at zero."""

import dis
import inspect
from collections.abc import Callable, Iterable
from types import CodeType
from typing import Any, NoReturn

_BRANCHES = {*dis.hasjrel, *dis.hasjabs}
_VARIABLES = {*dis.haslocal, *dis.hasfree}
_INTROSPECTING = {"locals", "vars", "eval", "exec", "currentframe", "_getframe"}


class NeverWritten(Exception):
    """Its text is the whole message of the failed call."""


def refusing_rebinds(
    call: Callable[..., Any], function: Callable[..., Any], results: Iterable[str]
) -> Callable[..., Any]:
    """`call`, or one that fails if `function` assigns to a result that it cannot have written."""
    # A decorator may write the result itself, whatever the function inside does with its name.
    is_plain = inspect.isroutine(function) and not hasattr(function, "__wrapped__")
    code = getattr(function, "__code__", None) if is_plain else None
    name = next((name for name in results if code and _is_only_rebound(code, name)), None)
    if name is None:
        return call

    def refuse(**_: Any) -> NoReturn:
        raise NeverWritten(
            f"{name} was not written, as `{name} = value` only moves the name; assign to its "
            f"elements, as in `{name}[...] = value`"
        )

    return refuse


def _is_only_rebound(code: CodeType, name: str) -> bool:
    """Whether `name` is assigned to, and no path reads it before that."""
    if _INTROSPECTING & set(code.co_names):
        return False
    is_assigned = has_branched = False
    for instruction in dis.get_instructions(code):
        has_branched |= instruction.opcode in _BRANCHES
        if instruction.opcode not in _VARIABLES or instruction.opname == "MAKE_CELL":
            continue
        # From Python 3.13 one instruction may use two variables, as STORE_FAST_LOAD_FAST does.
        names = (
            instruction.argval if isinstance(instruction.argval, tuple) else [instruction.argval]
        )
        actions = [word for word in instruction.opname.split("_") if word in ("LOAD", "STORE")]
        for action, used in zip(actions, names, strict=False):
            if used == name and action == "LOAD":
                return False
            is_assigned |= used == name
            if is_assigned and not has_branched and not code.co_exceptiontable:
                return True
    return is_assigned
