"""The handles of C++ objects, and the calls that make and take them."""

import ctypes
import itertools
import threading
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NoReturn

from ferrule import _runtime
from ferrule._jax import compat
from ferrule._native.adapters import filled
from ferrule._ops import instantiation
from ferrule._ops.application import Keywords, Ticket
from ferrule._programs.instance import Definition
from ferrule._signature import dtypes
from ferrule._signature.model import MADE, Signature, python_name

Run = Callable[[Keywords, Mapping[str, Any]], Any]

# Where a call leaves the addresses of an object, its owner, and the function that destroys that.
_made = (ctypes.c_size_t * 3)()
_making = threading.Lock()
_handles: weakref.WeakValueDictionary[int, "Handle"] = weakref.WeakValueDictionary()


@dataclass(eq=False, repr=False)
class Handle:
    """Keeps a C++ object alive. Pass it by keyword to the ops that take one."""

    ticket: Ticket
    held: _runtime.Object
    # The compiled calls that hold the object too, and so must go with the handle.
    runs: dict[object, Run] = field(default_factory=dict)
    birth: int = field(default_factory=itertools.count().__next__)

    def __repr__(self) -> str:
        return f"<ferrule object {dtypes.shown(self.ticket.type)}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"{self} lives in this process, and cannot be pickled; make it again there")


def ticket_of(op: str, name: str, value: Any) -> Ticket:
    """A rule passes on the ticket that it was given."""
    if not isinstance(value, Handle | Ticket):
        raise TypeError(
            f"{op}: {python_name(name)} must be the handle that a FERRULE_OBJECT op returns, got "
            f"{type(value).__name__}"
        )
    return value.ticket if isinstance(value, Handle) else value


def taking(signature: Signature, compiled: Callable[[], Run]) -> Run:
    """`jit` keeps its programs for as long as its function, so each handle has its own."""
    shared = compiled()

    def run(keywords: Keywords, arrays: Mapping[str, Any]) -> Any:
        numbers = [keywords.values[param.name].number for param in signature.objects]
        alive = filter(None, map(_handles.get, numbers))
        if newest := max(alive, key=lambda handle: handle.birth, default=None):
            own = newest.runs.get(compiled) or newest.runs.setdefault(compiled, compiled())
            return own(keywords, arrays)
        return shared(keywords, arrays)

    return run if signature.objects else shared


def making(definition: Definition, effect: Run) -> Run:
    signature = definition.signature

    def run(keywords: Keywords, arrays: Mapping[str, Any]) -> Handle:
        if not compat.is_eager():
            raise TypeError(
                f"{signature.name}: makes an object, which cannot be traced; call it outside jit, "
                "vmap and grad, and pass in its handle"
            )
        with _making:
            values = {**keywords.values, MADE: ctypes.addressof(_made)}
            effect(Keywords(values, keywords.key), arrays)
            address, owner, destroy = _made
            parents = [keywords.values[param.name].number for param in signature.objects]
            held = _runtime.Object(address, owner, destroy, parents)
        arguments = instantiation.instantiate(definition, arrays, keywords.values).arguments
        ticket = Ticket(held.number, filled(signature.makes, arguments), definition.library)
        handle = _handles[ticket.number] = Handle(ticket, held)
        return handle

    return run
