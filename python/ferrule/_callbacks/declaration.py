"""`@ferrule.callback`: reads a Python function and its arrays' declarations as a signature."""

import inspect
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, ClassVar

from ferrule._callbacks.definition import PythonDefinition
from ferrule._callbacks.names import Names, is_hashable
from ferrule._callbacks.rebinding import refusing_rebinds
from ferrule._ops import values
from ferrule._ops.op import Op
from ferrule._signature import dtypes, model
from ferrule._signature.dims import names_in, parse_dims
from ferrule._signature.model import ArrayParam, Kind, Role, Signature, StaticParam
from ferrule._signature.validate import validate

_CONTEXT = "ctx"


@dataclass(frozen=True)
class _Array:
    _role: ClassVar[Role]
    dims: str = ""
    dtype: Any = field(default=None, kw_only=True)


class In(_Array):
    """An argument of a callback, which it can only read."""

    _role = Role.IN


class Out(_Array):
    """A result of a callback, which starts at zero."""

    _role = Role.OUT


class InOut(_Array):
    """An argument that a callback updates, and so a result. The caller's array keeps its value."""

    _role = Role.INOUT


class Sum(_Array):
    """A result that every batch member adds into. It starts at zero, or at the array passed."""

    _role = Role.SUM


class Callback(Op):
    """An op that was declared with `@ferrule.callback`."""

    def __init__(
        self, function: Callable[..., Any], arrays: Mapping[str, _Array], effect: bool
    ) -> None:
        name = getattr(function, "__name__", type(function).__name__)
        name = name if name.isidentifier() else "callback"
        own = inspect.signature(function).parameters
        names = Names()
        try:
            signature = _read(name, function, own, arrays, effect, names)
            validate(signature)
        except (TypeError, ValueError) as error:
            raise type(error)(f"{name}: {str(error).removeprefix(f'{name}: ')}") from None
        results = [p.name for p in signature.results]
        call = refusing_rebinds(_by_keyword(function, own), function, results)
        super().__init__(PythonDefinition(signature, call, names, source=function))
        self._declaration = function, arrays, effect
        self.__module__ = getattr(function, "__module__", __name__)
        self.__qualname__ = getattr(function, "__qualname__", name)
        # To the core, a static value is the string that names it.
        self.__doc__ = (self.__doc__ or "").replace(f": {dtypes.STRING}, static", ": static")

    def __reduce__(self) -> Any:
        # Where the op has taken its function's name, it is pickled by that name, as functions are.
        path = self.__qualname__.split(".")
        found: object = reduce(
            lambda at, part: getattr(at, part, None), path, sys.modules.get(self.__module__)
        )
        return self.__qualname__ if found is self else (Callback, self._declaration)


def callback(*function: Any, effect: bool = False, **arrays: _Array) -> Callable[..., Op]:
    """Declares a Python function as an op that works on XLA's buffers, without copies.

    Each keyword declares an array parameter, as in `x=In("n"), y=Out("n")`. A parameter named
    `ctx` gets `platform`, `device` and `stream`, and the others are static keywords. With
    `effect=True` no call is dropped or merged, and calls run in program order.
    """
    if function:
        raise TypeError(
            'callback: declare the arrays by keyword, as in @callback(x=In("n"), y=Out("n"))'
        )
    if not isinstance(effect, bool):
        raise TypeError(f"callback: effect must be True or False, got {effect!r}")
    return lambda function: Callback(function, arrays, effect)


def _read(
    name: str,
    function: Callable[..., Any],
    own: Mapping[str, inspect.Parameter],
    arrays: Mapping[str, _Array],
    effect: bool,
    names: Names,
) -> Signature:
    if inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function):
        raise TypeError("a coroutine or a generator would never run; use a plain function")
    for parameter in own.values():
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            raise TypeError(f"each parameter needs a name of its own, but there is {parameter}")
    if unknown := [label for label in arrays if label not in own]:
        raise TypeError(f"{unknown[0]} is declared, but the parameters are {', '.join(own)}")
    dims = {label: _dims(label, array) for label, array in arrays.items()}
    taken = {*own, *(n for axes, _ in dims.values() for dim in axes for n in names_in(dim))}
    promoted = "T"
    while promoted in taken:
        promoted += "_"

    params: list[model.Param] = []
    for label, parameter in own.items():
        if array := arrays.get(label):
            fixed = array.dtype is not None and values.type_value(name, label, array.dtype)
            role = array._role  # noqa: SLF001
            params.append(ArrayParam(label, role, fixed or model.Generic(promoted), *dims[label]))
        elif label == _CONTEXT:
            params.append(model.ContextParam(label))
        else:
            params.append(StaticParam(label, dtypes.STRING, _default(parameter, names)))
    generic = any(array.dtype is None for array in arrays.values())
    return Signature(
        name,
        Kind.EFFECT if effect else Kind.FUNCTION,
        tuple(params),
        (model.TypeParam(promoted),) if generic else (),
        inspect.cleandoc(function.__doc__ or "") if hasattr(function, "__name__") else "",
    )


def _dims(name: str, array: Any) -> tuple[tuple[Any, ...], bool]:
    if not isinstance(array, _Array) or not isinstance(array.dims, str):
        raise TypeError(
            f'{name} must be declared as In, Out, InOut or Sum of a string, as in {name}=In("n"), '
            f"got {array!r}"
        )
    try:
        return parse_dims(array.dims)
    except ValueError as error:
        raise ValueError(f'{name} has the dims "{array.dims}": {error}') from None


def _default(parameter: inspect.Parameter, names: Names) -> str | None:
    if parameter.default is parameter.empty:
        return None
    if not is_hashable(parameter.default):
        raise TypeError(
            f"{parameter.name} is a static value and must be hashable, but its default is a "
            f"{type(parameter.default).__name__}; use a tuple, or declare it as an array"
        )
    return names.name_of(parameter.default)


def _by_keyword(
    function: Callable[..., Any], own: Mapping[str, inspect.Parameter]
) -> Callable[..., Any]:
    leading = [p.name for p in own.values() if p.kind is p.POSITIONAL_ONLY]
    if not leading:
        return function

    def call(**given: Any) -> Any:
        positional = [given.pop(name) for name in leading]
        return function(*positional, **given)

    return call
