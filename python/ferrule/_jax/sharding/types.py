"""Sharding as JAX's types show it: explicit mesh axes, and what varies inside `shard_map`."""

from collections.abc import Sequence
from typing import Any

import jax
from jax.sharding import PartitionSpec

from ferrule._jax.call import Call
from ferrule._jax.compat import spec_of

Spec = tuple[Any, ...]  # For each axis: None, a mesh axis, or a tuple of them.


def _mesh_axes(entry: Any) -> set[Any]:
    return set(entry if isinstance(entry, tuple) else () if entry is None else (entry,))


def _batch_spec(call: Call, avals: Sequence[Any]) -> Spec:
    """Each batch axis is sharded as the first operand that shards it, those in place first."""
    updated = [aval for i, aval in enumerate(avals) if i in call.aliases]
    chosen: list[Any] = []
    for axis in range(call.batch_rank):
        used = set().union(*map(_mesh_axes, chosen))
        offers = (spec_of(aval)[axis] for aval in (*updated, *avals) if aval.shape[axis] != 1)
        chosen.append(next((e for e in offers if e is not None and not _mesh_axes(e) & used), None))
    return tuple(chosen)


def _fit(batch: Spec, shape: Sequence[Any]) -> Spec:
    kept = tuple(
        None if length == 1 else entry for entry, length in zip(batch, shape, strict=False)
    )
    return kept + (None,) * (len(shape) - len(batch))


def _template(avals: Sequence[Any]) -> Any:
    return next((aval for aval in avals if not aval.sharding.mesh.empty), None)


def _reshard(array: Any, spec: Spec, template: Any) -> Any:
    aval = jax.typeof(array)
    if spec_of(aval) == spec and not aval.sharding.spec.unreduced:
        return array
    return jax.sharding.reshard(array, template.sharding.update(spec=PartitionSpec(*spec)))


def align(call: Call, operands: Sequence[Any]) -> list[Any]:
    """Gives the operands one sharding and one set of varying axes.

    These are separate primitives, whose transposes return each gradient to its argument's type.
    """
    avals = [jax.typeof(operand) for operand in operands]
    template = _template(avals)
    if template is None:
        return list(operands)
    batch = _batch_spec(call, avals)
    pairs = zip(operands, avals, strict=True)
    return vary_together([_reshard(x, _fit(batch, aval.shape), template) for x, aval in pairs])


def vary_together(arrays: Sequence[Any]) -> list[Any]:
    """In `shard_map`, makes each array vary over every axis that any of them does."""
    varying = frozenset().union(*(jax.typeof(array).mat.varying for array in arrays))
    return [_vary(array, varying) for array in arrays]


def _vary(array: Any, axes: frozenset[Any]) -> Any:
    missing = tuple(sorted(axes - jax.typeof(array).mat.varying, key=str))
    return jax.lax.pcast(array, missing, to="varying") if missing else array


def restore(call: Call, operands: Sequence[Any], results: Sequence[Any]) -> list[Any]:
    """Shards the dims of an updated array as they came in, so that a loop can carry it."""
    restored = list(results)
    for operand, result in call.aliases.items():
        before = jax.typeof(operands[operand])
        dims = spec_of(before)[call.batch_rank :]
        if taken := set().union(*map(_mesh_axes, dims)):
            batch = spec_of(jax.typeof(results[result]))[: call.batch_rank]
            batch = tuple(None if _mesh_axes(entry) & taken else entry for entry in batch)
            restored[result] = _reshard(results[result], batch + dims, before)
    return restored


def result_type(call: Call, operands: Sequence[Any], shape: Sequence[Any], dtype: Any) -> Any:
    """The abstract value of a result, given those of aligned operands."""
    template = _template(operands)
    if template is None:
        return jax.core.ShapedArray(shape, dtype)
    spec = PartitionSpec(*_fit(_batch_spec(call, operands), shape))
    varying = frozenset().union(*(aval.mat.varying for aval in operands))
    return jax.core.ShapedArray(
        shape,
        dtype,
        sharding=template.sharding.update(spec=spec),
        manual_axis_type=jax.sharding.ManualAxisType(varying=varying),
    )


def conform(array: Any, aval: Any) -> Any:
    """`array` with the dtype, the sharding and the varying axes of `aval`."""
    array = jax.lax.convert_element_type(array, aval.dtype)
    if aval.sharding.mesh.empty:
        return array
    return _vary(_reshard(array, spec_of(aval), aval), aval.mat.varying)
