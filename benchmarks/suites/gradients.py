"""A kernel's value and gradient, beside the kernel alone, `jax.numpy` and hand-written passes."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from benchmarks import handlers, workloads
from benchmarks.harness import FERRULE, JNP, TUNED, Row, jitted

Function = Callable[..., Any]

_PRIMAL = "the kernel alone"


def _by_hand(symbol: str, result: Any, backward: Callable[[Function], Function]) -> Function:
    """The tuned handler, and `backward(handler)`, a function of inputs, result and cotangent."""
    function = jax.custom_vjp(lambda *inputs: handlers.tuned(symbol, result)(*inputs))

    def handler(like: Any, *operands: jax.Array) -> Any:
        call = handlers.handler("backward.cc", f"Backward{symbol}", like, handlers.TUNED_FLAGS)
        return call(*operands)

    def forward(*inputs: jax.Array) -> Any:
        value = function(*inputs)
        return value, (*inputs, value)

    function.defvjp(forward, lambda saved, cotangent: backward(handler)(*saved, cotangent))
    return function


def _row(name: str, versions: dict[str, Function], *inputs: jax.Array) -> Row:
    """The loss weighs each result differently, so that XLA cannot fold the cotangent away."""
    weights = workloads.normal(*jax.eval_shape(versions[FERRULE], *inputs).shape, seed=2) + 1
    floats = tuple(i + 1 for i, x in enumerate(inputs) if jnp.issubdtype(x.dtype, jnp.floating))

    def value_and_grad(function: Function) -> Function:
        return jax.value_and_grad(lambda w, *a: jnp.vdot(function(*a), w), floats)

    contenders = {key: jitted(value_and_grad(f), weights, *inputs) for key, f in versions.items()}
    contenders[_PRIMAL] = jitted(versions[FERRULE], *inputs)
    targets = {JNP: 1, _PRIMAL: 1 / 5}
    name = f"value_and_grad of {name}"
    return Row(name, contenders, targets, tolerance=2e-3, incomparable=(_PRIMAL,))


def rows() -> Iterator[Row]:
    ops = workloads.ops()

    inputs = workloads.kepler_inputs()
    by_hand = _by_hand("Kepler", inputs[0], lambda call: lambda m, e, y, c: call((m, e), y, e, c))
    versions = {FERRULE: ops.kepler, JNP: workloads.kepler_jnp, TUNED: by_hand}
    yield _row("kepler, 2^19", versions, *inputs)

    inputs = workloads.rms_norm_inputs()
    by_hand = _by_hand("RmsNorm", inputs[0], lambda call: lambda x, w, _, c: call((x, w), x, w, c))
    versions = {FERRULE: ops.rms_norm, JNP: workloads.rms_norm_jnp, TUNED: by_hand}
    yield _row("rms_norm, 1024x1024", versions, *inputs)

    inputs = workloads.index_add_inputs()
    index_add = partial(ops.index_add, n=workloads.TABLE_ROWS)
    table = jax.eval_shape(index_add, *inputs)
    by_hand = _by_hand("IndexAdd", table, lambda call: lambda r, i, _, c: (call(r, i, c), None))
    versions = {FERRULE: index_add, JNP: workloads.index_add_jnp, TUNED: by_hand}
    yield _row("index_add, 100,000x32 into 4,096", versions, *inputs)

    square = workloads.normal(1024, 1024)
    yield _row("softmax, 1024x1024", {FERRULE: ops.softmax, JNP: jax.nn.softmax}, square)
    yield _row("laplace, 1024x1024", {FERRULE: ops.laplace, JNP: workloads.laplace_jnp}, square)
