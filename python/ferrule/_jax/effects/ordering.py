"""The JAX effect that all of Ferrule's share, and the token that orders them."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import Any

from jax.extend.core import Effect
from jax.interpreters import mlir

from ferrule._jax import compat

# Called when a stored program brings the effect into a process, which may never trace one.
when_restored: list[Callable[[], None]] = []


# `jax.export` stores an effect as the name of its class and module, so neither may ever change,
# and all instances must be equal.
@dataclass(frozen=True)
class FerruleEffect(Effect):
    def __post_init__(self) -> None:
        for function in when_restored:
            function()

    def __reduce__(self) -> tuple[Any, ...]:
        return FerruleEffect, ()

    def __str__(self) -> str:
        return "Ferrule"


EFFECT = FerruleEffect()
with contextlib.suppress(AttributeError):  # Only effects need it: `guarantees.py` tells them.
    compat.register_ordered_effect(FerruleEffect)


def lower(
    rule: Callable[..., Any], ctx: mlir.LoweringRuleContext, operands: Sequence[Any]
) -> tuple[Sequence[Any], mlir.TokenSet]:
    """A call that takes the token of the last effect, and gives one to the next."""
    token = compat.abstract_token
    inner = ctx.replace(avals_in=[*ctx.avals_in, token], avals_out=[*ctx.avals_out, token])
    *results, after = rule(inner, *operands, ctx.tokens_in.get(EFFECT))
    return results, ctx.tokens_in.update_tokens(mlir.TokenSet({EFFECT: after}))


def waiting_when_eager(function: Callable[..., Any]) -> Callable[..., Any]:
    """Outside any transformation, the effect has happened, or raised, when the call returns."""

    @wraps(function)
    def wait(*args: Any) -> Any:
        results = function(*args)
        if compat.is_eager():
            compat.wait_for_effect(EFFECT)
        return results

    return wait
