"""The runs of a kernel that fill its Max, Min and List results: see `ferrule/collect.h`."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp

from ferrule._programs.instance import Instance, concrete
from ferrule._signature.model import Form

Arrays = Mapping[str, Any]
Run = Callable[..., dict[str, Any]]

_LAST = 2**31 - 1


def results(instance: Instance, run: Run, arrays: Arrays) -> dict[str, Any]:
    """The declared results, by their flat names."""
    declared = instance.definition.signature.results
    extremes = {p.name: p for p in declared if p.form in (Form.MAX, Form.MIN)}
    starts = {n: _encoded(arrays[n], p.form) for n, p in extremes.items() if n in arrays}
    plain, counts = {**arrays, **starts}, {}
    if lists := [p.name for p in declared if p.form is Form.LIST]:
        frozen = jax.lax.stop_gradient(plain)
        counted = run(frozen)
        for name in lists:
            places, counts[name] = _places(run, frozen, counted, name)
            plain |= places
    found, given = run(plain), dict[str, Any]()
    for param in declared:
        name, value = param.name, found[param.name]
        if name in counts:
            given |= {f"{name}.items": value, f"{name}.count": counts[name]}
        elif name in extremes:
            dtype = jnp.dtype(concrete(param.element, instance.arguments))
            shared = functools.partial(_shared, instance, run, name, param.form, set(starts))
            given[name] = _with_gradient(_decoded(value, dtype, param.form), value, arrays, shared)
        else:
            given[name] = value
    return given


def _places(run: Run, arrays: Arrays, counted: Arrays, name: str) -> tuple[Arrays, Any]:
    """The arguments with which each item goes to its place in a List, and its count."""
    pushed = counted[f"{name}.next"]
    if any(jax.typeof(pushed).sharding.spec):  # An explicit axis has no running sum.
        pushed = jax.sharding.reshard(pushed, jax.typeof(pushed).sharding.update(spec=jax.P()))
    is_known = isinstance(pushed.size, int)  # XLA's cumsum is five times slower.
    ends = (
        jax.lax.associative_scan(jnp.add, pushed.ravel())
        if is_known
        else pushed.cumsum(dtype=jnp.int32)
    )
    ends, total = ends.reshape(pushed.shape), jnp.int32(pushed.sum())
    firsts = {f"{name}.next": ends - pushed, f"{name}.end": ~ends}
    if f"{name}.bins" not in counted:
        return {**firsts, f"{name}.from": jnp.int32(1)}, total
    (window,), shape = counted[f"{name}.bins"].shape, counted[name].shape[:2]

    def next_window(number: Any, state: tuple[Any, Any]) -> tuple[Any, Any]:
        (counts, order), first = state, jnp.int32(number * window)
        bins = run({**arrays, **firsts, f"{name}.from": first + 1})[f"{name}.bins"] - 1
        bins = jnp.where(bins < 0, shape[0], bins)
        counts, slots = jax.lax.platform_dependent(counts, bins, cpu=_in_turn, default=_by_sorting)
        ranks = _LAST - first - jnp.arange(window, dtype=jnp.int32)
        return counts, order.at[bins, slots].set(ranks, mode="drop")

    zero = 0 * total  # It must lie on the total's mesh, and differ between devices as that does.
    start = (jnp.full(shape[0] + 1, zero), jnp.full(shape, zero))
    counts, order = jax.lax.fori_loop(zero, (total + window - 1) // window, next_window, start)
    return {**firsts, f"{name}.order": order}, counts[:-1]


def _in_turn(counts: Any, bins: Any) -> Any:
    """The new counts, and how many items came before each in its bin."""

    def count(counts: Any, bin: Any) -> tuple[Any, Any]:
        counts = counts.at[bin].add(1)
        return counts, counts[bin] - 1  # Reading it first would have XLA copy them all.

    with jax.disable_jit(False):
        return jax.lax.scan(count, counts, bins)


def _by_sorting(counts: Any, bins: Any) -> Any:
    more, order = jnp.zeros_like(counts).at[bins].add(1), jnp.argsort(bins)
    ranks = jnp.zeros_like(bins).at[order].set(jnp.arange(bins.size, dtype=jnp.int32))
    return counts + more, ranks + (counts + more - more.cumsum(dtype=jnp.int32))[bins]


def _encoded(value: Any, form: Form) -> Any:
    """As `ordered_bits` in C++."""
    bits = jnp.uint64 if value.itemsize == 8 else jnp.uint32
    if jnp.issubdtype(value.dtype, jnp.integer):
        low, high = (jnp.array(x, value.dtype).astype(bits) for x in _limits(value.dtype))
        return value.astype(bits) - low if form is Form.MAX else high - value.astype(bits)
    wide = value.astype(jnp.float64 if value.itemsize == 8 else jnp.float32)
    wide = jax.lax.stop_gradient(jnp.where(wide == 0, 0, wide if form is Form.MAX else -wide))
    sign, lowest = _sign_and_lowest(bits)
    raw = wide.view(bits)
    return jnp.where(raw >= sign, ~raw, raw + sign) - lowest


def _decoded(bits: Any, dtype: Any, form: Form) -> Any:
    if jnp.issubdtype(dtype, jnp.integer):
        low, high = (jnp.array(x, dtype) for x in _limits(dtype))
        return low + bits.astype(dtype) if form is Form.MAX else high - bits.astype(dtype)
    sign, lowest = _sign_and_lowest(bits.dtype)
    raw = jnp.where(bits + lowest >= sign, bits + lowest - sign, ~(bits + lowest))
    wide = raw.view(jnp.float64 if bits.itemsize == 8 else jnp.float32)
    return (wide if form is Form.MAX else jnp.where(wide == 0, 0, -wide)).astype(dtype)


def _limits(dtype: Any) -> tuple[int, int]:
    return jnp.iinfo(dtype).min, jnp.iinfo(dtype).max


def _sign_and_lowest(bits: Any) -> tuple[Any, Any]:
    width, mantissa = (64, 52) if jnp.dtype(bits).itemsize == 8 else (32, 23)
    return jnp.array(1 << (width - 1), bits), jnp.array((1 << mantissa) - 1, bits)


def _shared(
    instance: Instance, run: Run, name: str, form: Form, started: Any, best: Any, arrays: Arrays
) -> Any:
    """The mean of the values that equal each extreme."""
    if instance.signature.has_team:
        raise TypeError(
            f"{instance.signature.name}: a {form.value} in a kernel with a Team has no derivative, "
            "as a Team's sums may round otherwise when they run again; write the values to an Out"
        )
    again = {key: value for key, value in arrays.items() if key not in started}
    if name in started:
        is_tied = _encoded(arrays[name], form) == best
        again[name] = is_tied.astype(best.dtype)
        wide = f"float{8 * best.itemsize}"
        again[f"{name}.total"] = jnp.where(is_tied, arrays[name], 0).astype(wide)
    found = run({**again, f"{name}.best": best}, again=True)
    total = found[f"{name}.total"]
    return total / jnp.maximum(found[name], 1).astype(total.dtype)


def _with_gradient(value: Any, best: Any, arrays: Arrays, shared: Callable[..., Any]) -> Any:
    @jax.custom_jvp
    def extreme(value: Any, best: Any, arrays: Arrays) -> Any:
        return value

    @extreme.defjvp
    def rule(primals: Any, tangents: Any) -> tuple[Any, Any]:
        change = jax.jvp(functools.partial(shared, primals[1]), primals[2:], tangents[2:])[1]
        return extreme(*primals), change.astype(primals[0].dtype)

    return extreme(value, best, arrays) if jnp.issubdtype(value.dtype, jnp.floating) else value
