"""An op whose code is a Python function."""

import itertools
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ferrule import _runtime
from ferrule._callbacks.fractions import refusing_fractions
from ferrule._callbacks.names import Names, content_name, is_hashable
from ferrule._callbacks.native import trampoline
from ferrule._programs import statics
from ferrule._programs.instance import Build, Definition, Instance, dtype_of
from ferrule._programs.resolve import register_finder
from ferrule._programs.tuning import Tuning
from ferrule._signature import dtypes, model
from ferrule._signature.model import ArrayParam, Role, Signature, StaticParam

_ORIGIN = "python"

_declared: weakref.WeakValueDictionary[str, "PythonDefinition"] = weakref.WeakValueDictionary()
# Closures of one function may differ in what no name can show.
_repeats: defaultdict[str, Iterator[int]] = defaultdict(itertools.count)


class PythonDefinition(Definition):
    """Each static parameter is a string to the runtime: the name that `names` has for its value."""

    def __init__(
        self,
        signature: Signature,
        function: Callable[..., Any],
        names: Names,
        *,
        source: Any,
        by_address: bool = False,
        recordable: bool = False,
    ) -> None:
        """`source` is the user's code. `src/callback/module.cc` says how `function` is called."""
        code = content_name((source, signature.kind.value, repr(signature.params)))
        label = f"{code}.{next(_repeats[code])}"
        super().__init__(signature, {"origin": _ORIGIN, "function": label})
        self._recordable = recordable
        self._by_address = by_address
        self._names = names
        self._function = function
        _declared[label] = self

    def encode_static(self, name: str, value: Any) -> str:
        if is_hashable(value) and not isinstance(value, jax.core.Tracer):
            return self._names.name_of(value)
        raise TypeError(
            f"{self.signature.name}: {name} is a static value and must be hashable, got a "
            f"{type(value).__name__}; pass a number, a string or a tuple (under jax.jit, name it "
            f"in static_argnames), or declare {name}=ferrule.In(...) for an array"
        )

    def decode_static(self, value: Any) -> Any:
        return self._names.value_of(value) if isinstance(value, str) else value

    def build(self, instance: Instance, platform: str, tuning: Tuning) -> Build:
        signature, slots = instance.signature, instance.extents.slots
        function, types = self._function, instance.arguments.values()
        if platform == "cpu" and any(each in dtypes.FLOAT_OF for each in types):
            promoted = [
                p.name for p in self.signature.results if isinstance(p.element, model.Generic)
            ]
            function = refusing_fractions(function, promoted)
        length = len(instance.extents)  # The runtime adds the number of members as a last extent.
        entry = trampoline.make_entry(
            cuda=platform == "cuda",
            # It must not refer to `self`: the runtime holds it where the collector cannot see.
            prepare=cache(partial(_with_statics, function, self.signature.statics, self._names)),
            parameters=[
                (
                    p.name,
                    p.role.is_result,
                    _seen_as(p, platform),
                    [length] * p.whole_batch + slots(p.dims),
                )
                for p in signature.arrays
            ],
            context_keyword=next(
                (p.name for p in signature.params if isinstance(p, model.ContextParam)), None
            ),
            by_address=self._by_address,
            length_slot=length if signature.whole_batch else -1,
        )
        return Build(_runtime.Code.adopt(entry), tuning, recordable=self._recordable)


def _seen_as(param: ArrayParam, platform: str) -> np.dtype[Any]:
    dtype = dtype_of(param)
    widened = param.role is Role.SUM and platform == "cpu" and dtype in ("float16", "bfloat16")
    return np.dtype(jnp.dtype("float32" if widened else dtype))


def _with_statics(
    function: Callable[..., Any], params: tuple[StaticParam, ...], names: Names, packed: bytes
) -> Callable[..., Any]:
    values = {}
    for param, text in zip(params, statics.unpack_text(packed, len(params)), strict=True):
        try:
            values[param.name] = names.value_of(text)
        except KeyError:
            raise ValueError(
                f"this program was made in another process, with a value of {param.name} that this "
                f"one has not seen ({text}); first call or trace the callback with that value"
            ) from None
    return partial(function, **values) if values else function


register_finder(_ORIGIN, lambda name, identity: _declared.get(identity["function"]))
