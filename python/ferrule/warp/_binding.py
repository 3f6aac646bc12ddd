"""Makes ops of Warp launches, so that they share the core's batching, aliasing and sharding."""

import itertools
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
Run: TypeAlias = Callable[[Sequence[Buffer], int, Any, Context], None]

_MERGING = "broadcast_all"
_PER_MEMBER = (None, "sequential", "sequential_unrolled", "expand_dims", "legacy_vectorized")


def merges_batch(owner: str, vmap_method: str | None) -> bool:
    """Whether `vmap` makes one launch for the whole batch, rather than one for each member."""
    if vmap_method != _MERGING and vmap_method not in _PER_MEMBER:
        raise ValueError(
            f"{owner}: vmap_method must be one of {(*_PER_MEMBER, _MERGING)}, got {vmap_method!r}"
        )
    return vmap_method == _MERGING


def binding(
    name: str, source: Any, params: Sequence[Array], run: Run, effect: bool, recordable: bool
) -> Callable[..., list[Any]]:
    """A JAX function that calls `run(buffers, member, static, ctx)`.

    There is a buffer for each of `params`, and `member` is their number in the batch.
    """
    # Warp ties no array's shape to another's, so each axis is a dim of its own.
    dims = {p: tuple(f"_{p.name}_{axis}" for axis in range(p.ndim)) for p in params}
    output_dims = [dim for p in params if p.role is Role.OUT for dim in dims[p]]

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

    def call(
        arrays: Sequence[Any], outputs: Sequence[Shape], static: Hashable, merges: bool
    ) -> list[Any]:
        sizes = dict(zip(output_dims, itertools.chain(*outputs), strict=True))
        results = op(merges)(*arrays, _static=static, **sizes)
        return list(results) if isinstance(results, tuple) else [results]

    return call
