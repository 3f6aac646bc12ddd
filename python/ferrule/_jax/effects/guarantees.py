"""What effects need of JAX, tried out at their first use.

JAX is amended only where a trial shows the need, and the trial then shows that the amendment acts.
"""

import functools
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
from jax.extend.core import primitives

from ferrule._jax import compat
from ferrule._jax.effects import control_flow, ordering, recomputing, trials
from ferrule._versions import remedy_for_new_jax


@dataclass(frozen=True)
class Guarantee:
    promise: str  # Follows "an effect".
    holds: Callable[[], bool]
    amend: Callable[[], None]
    applies: Callable[[], bool] = lambda: True


GUARANTEES = (
    Guarantee(
        "runs in program order",
        partial(compat.is_ordered_effect, ordering.EFFECT),
        partial(compat.register_ordered_effect, ordering.FerruleEffect),
    ),
    Guarantee(
        "is seen inside jax.custom_vjp",
        trials.custom_vjp_shows_it,
        partial(compat.show_through_custom_vjp3, ordering.EFFECT),
    ),
    Guarantee(
        "runs once under jax.checkpoint with jax_remat3",
        trials.checkpoint_runs_it_once,
        partial(compat.use_classic_remat_for, ordering.EFFECT),
        applies=compat.uses_remat3,
    ),
    Guarantee(
        "runs once in the forward rule of a jax.custom_vjp under jax.checkpoint",
        trials.checkpoint_runs_it_once_in_a_forward_rule,
        partial(compat.save_results_in_remat3, ordering.EFFECT),
    ),
    Guarantee(
        "runs in each step of a scan that is differentiated",
        trials.scan_runs_it_in_each_step,
        control_flow.amend_scan,
    ),
    Guarantee(
        "runs in each step of a scan under jax.checkpoint",
        trials.scan_in_checkpoint_runs_it_in_each_step,
        control_flow.amend_scan_in_checkpoint,
    ),
    Guarantee(
        "runs once in each step of a while_loop under jax.checkpoint",
        trials.while_loop_in_checkpoint_runs_it_once,
        recomputing.amend_while_loop_in_checkpoint,
    ),
    Guarantee(
        "runs once in each step of a while_loop under jax.linearize",
        trials.linearized_while_loop_runs_it_once,
        recomputing.amend_linearized_while_loop,
    ),
    Guarantee(
        "runs only in the branch that a member takes under jax.vmap",
        trials.mapped_cond_runs_it_in_its_branch,
        partial(control_flow.amend_vmap, primitives.cond_p),
    ),
    Guarantee(
        "stops with its member's while_loop under jax.vmap",
        trials.mapped_while_loop_stops_it_for_each_member,
        partial(control_flow.amend_vmap, primitives.while_p),
    ),
    Guarantee(
        "runs again once jax.effects_barrier has raised a failure",
        partial(compat.barrier_forgets_failure, ordering.EFFECT),
        partial(compat.let_barrier_forget_failure, ordering.EFFECT),
    ),
)

_lock = threading.RLock()


def require(op: str) -> None:
    """Raises `RuntimeError` unless this JAX, as it is set up, can be trusted with an effect."""
    with _lock:
        broken = _broken(compat.tracing_modes())
    for guarantee, cause in broken:
        if guarantee.applies():
            raise RuntimeError(
                f"{op}: with JAX {jax.__version__}, Ferrule cannot make sure that an effect "
                f"{guarantee.promise}; {remedy_for_new_jax()}"
            ) from cause


@functools.cache
def _broken(modes: tuple[Any, ...]) -> list[tuple[Guarantee, Exception | None]]:
    broken: list[tuple[Guarantee, Exception | None]] = []
    for guarantee in GUARANTEES:
        try:
            if not guarantee.holds():
                _amend_once(guarantee)
                if not guarantee.holds():
                    broken.append((guarantee, None))
        except Exception as error:  # A private part of JAX may fail in any way.
            broken.append((guarantee, error))
    return broken


@functools.cache
def _amend_once(guarantee: Guarantee) -> None:
    guarantee.amend()


ordering.when_restored.append(partial(require, "a stored program"))
