"""`jax_callable`: a Python function that launches Warp kernels, as a JAX function."""

import inspect
import itertools
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import warp as wp

from ferrule._callbacks.context import Context
from ferrule.warp import _interface, _internals
from ferrule.warp._binding import Buffer, binding, merges_batch
from ferrule.warp._devices import Loader, Place, place_of
from ferrule.warp._graphs import Graphs
from ferrule.warp._interface import Array, OutputDims, Scalar

_Mode = wp.JaxCallableGraphMode
_STAGED = (_Mode.WARP_STAGED, _Mode.WARP_STAGED_EX)


class _Site(NamedTuple):
    """In place of its constants, the static value of a traced call that keeps staged arguments."""

    number: int
    constants: tuple[Any, ...]


@dataclass(eq=False)
class JaxCallable:
    """What `jax_callable` returns. Calling it gives a list: in-out arrays, then outputs."""

    func: Callable[..., Any]
    _num_outputs: int
    graph_mode: Any
    _vmap_method: str | None
    _output_dims: OutputDims | None
    _in_out: tuple[str, ...]
    stage_in_argnames: frozenset[str] | None
    stage_out_argnames: frozenset[str] | None
    _preload_mode: Any
    _has_side_effect: bool

    def __post_init__(self) -> None:
        func, staged = self.func, (self.stage_in_argnames, self.stage_out_argnames)
        self.__name__ = name = getattr(func, "__name__", type(func).__name__)
        annotations = _annotations(name, func)
        self._interface = _interface.read_interface(
            name, annotations, self._num_outputs, self._in_out
        )
        if unknown := {each for names in staged for each in names or ()} - annotations.keys():
            raise ValueError(f"{name}: there is no argument {sorted(unknown)} to stage")
        arrays, recordable = self._interface.arrays, self.graph_mode is _Mode.JAX
        self._merges = merges_batch(name, self._vmap_method)
        self._scalars = [p.type for p in self._interface.params if isinstance(p, Scalar)]
        self._loader = Loader(wp.get_module(func.__module__), self._preload_mode)
        self._graphs = Graphs(arrays, *staged)
        self._sites = itertools.count()
        self._binding = binding(name, func, arrays, self._run, self._has_side_effect, recordable)

    def __call__(
        self, *args: Any, output_dims: Any = None, vmap_method: str | None = None
    ) -> list[Any]:
        interface = self._interface
        arrays, constants = interface.split(args)
        dims = self._output_dims if output_dims is None else _interface.as_output_dims(output_dims)
        if dims is None:
            dims = interface.first_shape(arrays, "output_dims")
        merges = self._merges if vmap_method is None else merges_batch(self.__name__, vmap_method)
        self._loader.preload()
        keeps = self.graph_mode in _STAGED and self._graphs.keeps_arguments
        is_traced = any(isinstance(array, jax.core.Tracer) for array in arrays)
        static = _Site(next(self._sites), constants) if keeps and is_traced else constants
        return self._binding(arrays, interface.output_shapes(dims), static, merges)

    @property
    def graph_cache_max(self) -> int | None:
        return self._graphs.limit

    @graph_cache_max.setter
    def graph_cache_max(self, limit: int | None) -> None:
        self._graphs.limit = limit
        self._graphs.trim()

    @property
    def graph_cache_size(self) -> int:
        return len(self._graphs.by_address)

    def _run(
        self, buffers: Sequence[Buffer], member: int, static: tuple[Any, ...], ctx: Context
    ) -> None:
        constants, owner = static, None
        if isinstance(static, _Site):
            constants, owner = static.constants, (static.number, member)
        place = place_of(ctx)
        arrays = [
            _internals.array_at(at, like=_prototype(p, shape, place))
            for p, (at, shape) in zip(self._interface.arrays, buffers, strict=True)
        ]

        def work(arrays: Sequence[Any]) -> None:
            scalars = (kind(value) for kind, value in zip(self._scalars, constants, strict=True))
            self.func(*self._interface.join(arrays, scalars))

        with place.as_default():
            self._loader.load(place.device)
            if place.stream is None:
                return work(arrays)
            # By their text, as 0.0 equals -0.0 and NaN does not equal itself.
            key = (ctx.device, ctx.stream, repr(constants), *(array.shape for array in arrays))
            if place.stream.is_capturing:
                self._graphs.join_capture(key, work, arrays)
            elif self.graph_mode is _Mode.WARP:
                self._graphs.replay(key, work, arrays)
            elif self.graph_mode in _STAGED:
                self._graphs.replay_staged(key, owner, work, arrays)
            else:
                work(arrays)


@lru_cache(maxsize=4096)
def _prototype(param: Array, shape: tuple[int, ...], place: Place) -> Any:
    return wp.array(
        ptr=0, dtype=param.element, shape=_interface.warp_shape(param, shape), device=place.device
    )


def _annotations(name: str, func: Callable[..., Any]) -> dict[str, Any]:
    # Annotations that are strings may name variables that the function closes over.
    closure = inspect.getclosurevars(func).nonlocals if inspect.isfunction(func) else {}
    signature = inspect.signature(func, eval_str=True, locals=closure)
    if signature.return_annotation not in (None, signature.empty):
        raise TypeError(f"{name}: the function must not return a value; write to its outputs")
    params = [p for p in signature.parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD]
    if missing := [p.name for p in params if p.annotation is p.empty]:
        raise TypeError(f"{name}: annotate {', '.join(missing)}, as in a Warp kernel")
    return {p.name: p.annotation for p in params}


# Wrapping a function again, as code inside a traced function does, must not compile it again.
_wrappers: dict[Hashable, JaxCallable] = {}


def jax_callable(
    func: Callable[..., Any],
    num_outputs: int = 1,
    graph_mode: Any = _Mode.JAX,
    vmap_method: str | None = None,
    output_dims: Any = None,
    in_out_argnames: Iterable[str] | None = None,
    stage_in_argnames: Iterable[str] | None = None,
    stage_out_argnames: Iterable[str] | None = None,
    graph_cache_max: int | None = 32,
    module_preload_mode: Any = wp.JaxModulePreloadMode.CURRENT_DEVICE,
    has_side_effect: bool = False,
) -> JaxCallable:
    """Makes a JAX function of `func`, whose parameters are annotated like a Warp kernel's.

    Inside `func`, Warp's default device is that of the call, and on CUDA its stream is XLA's.
    The arguments are those of `warp.jax_callable`, with two differences: with no `vmap_method`,
    `vmap` calls `func` once for each member, and on the CPU every `graph_mode` just calls it.
    """
    options = (
        func,
        num_outputs,
        _Mode(graph_mode),
        vmap_method,
        _interface.as_output_dims(output_dims),
        _interface.as_names(in_out_argnames),
        frozenset(_interface.as_names(stage_in_argnames)) or None,
        frozenset(_interface.as_names(stage_out_argnames)) or None,
        module_preload_mode,
        has_side_effect,
    )
    wrapper = _wrappers.get(options) or _wrappers.setdefault(options, JaxCallable(*options))
    wrapper.graph_cache_max = graph_cache_max
    return wrapper


def clear_jax_callable_graph_cache(callable: JaxCallable | None = None) -> None:
    """Drops the graphs that `GraphMode.WARP` captured, for one callable or for all."""
    for wrapper in list(_wrappers.values()) if callable is None else [callable]:
        wrapper._graphs.by_address.clear()  # noqa: SLF001 (a method would be public)
