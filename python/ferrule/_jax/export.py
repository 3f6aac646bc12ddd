"""`ferrule.export`."""

from collections.abc import Callable, Sequence
from typing import Any

import jax

from ferrule._jax.sharding.partitioner import SHARDED_TARGET
from ferrule._jax.targets import RECORDABLE_TARGET, SIMULATED_TARGETS, TARGET


def export(
    jitted: Any, *, disabled_checks: Sequence[jax.export.DisabledSafetyCheck] = (), **options: Any
) -> Callable[..., jax.export.Exported]:
    """`jax.export.export`, with its safety check waived for Ferrule's ops and no others.

    The result names its ops and does not hold their code: a process that runs it must first load
    the same sources with the same options, or the same bundle.
    """
    targets = (TARGET, RECORDABLE_TARGET, SHARDED_TARGET, *SIMULATED_TARGETS.values())
    waived = [jax.export.DisabledSafetyCheck.custom_call(target) for target in targets]
    return jax.export.export(jitted, disabled_checks=(*disabled_checks, *waived), **options)
