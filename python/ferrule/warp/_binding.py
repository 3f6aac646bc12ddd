"""Makes ops of Warp launches, so that they share the core's batching, aliasing and sharding."""

from collections.abc import Callable, Hashable, Sequence
from functools import cache
from typing import Any, TypeAlias

from ferrule._callbacks.context import Context
from ferrule._callbacks.definition import PythonDefinition
from ferrule._callbacks.names import Names
from ferrule._ops.op import Op
from ferrule._signature import dtypes
from ferrule._signature.model import ArrayParam, Kind, Role, Signature, StaticParam
from ferrule.warp._interface import Array, Shape

Buffer: TypeAlias = tuple[int, tuple[int, ...]]  # An address and a shape.

_MERGING = "broadcast_all"
_PER_MEMBER = (None, "sequential", "sequential_unrolled", "expand_dims", "legacy_vectorized")


def merges_batch(owner: str, vmap_method: str | None) -> bool:
    """Whether `vmap` makes one launch for the whole batch, rather than one for each member."""
    if vmap_method != _MERGING and vmap_method not in _PER_MEMBER:
        raise ValueError(
            f"{owner}: vmap_method must be one of {(*_PER_MEMBER, _MERGING)}, got {vmap_method!r}"
        )
    return vmap_method == _MERGING


class Binding:
    """Calls `run(buffers, member, static, ctx)` from a JAX program.

    There is a buffer for each of `params`, and `member` is their number in the batch.
    """

    def __init__(
        self,
        name: str,
        source: Any,
        params: Sequence[Array],
        run: Callable[[Sequence[Buffer], int, Any, Context], None],
        effect: bool,
        recordable: bool,
    ) -> None:
        # Warp ties no array's shape to another's, so each axis is a dim of its own.
        dims = {p: tuple(f"_{p.name}_{axis}" for axis in range(p.ndim)) for p in params}
        self._output_dims = [dims[p] for p in params if p.role is Role.OUT]

        @cache
        def op(merges: bool) -> Op:
            arrays = (
                ArrayParam(p.name, p.role, p.dtype.name, dims[p] + p.inner, merges) for p in params
            )
            kind = Kind.EFFECT if effect else Kind.FUNCTION
            definition = PythonDefinition(
                Signature(name, kind, (*arrays, StaticParam("_static", dtypes.STRING))),
                lambda buffers, member, ctx, _static: run(buffers, member, _static, ctx),
                Names(),
                source=source,
                by_address=True,
                recordable=recordable,
            )
            return Op(definition)

        self._op = op

    def __call__(
        self, arrays: Sequence[Any], output_shapes: Sequence[Shape], static: Hashable, merges: bool
    ) -> list[Any]:
        sizes = {
            dim: size
            for dims, shape in zip(self._output_dims, output_shapes, strict=True)
            for dim, size in zip(dims, shape, strict=True)
        }
        results = self._op(merges)(*arrays, _static=static, **sizes)
        return list(results) if isinstance(results, tuple) else [results]
