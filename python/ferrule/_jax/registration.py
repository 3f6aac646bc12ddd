"""Hands handlers to XLA in such a way that a refusal cannot stop a backend from starting.

JAX would queue them until the backend starts, and then let an error end that start.
"""

import contextlib
import functools
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import jaxlib.version

from ferrule._jax import compat
from ferrule._jax.sharding import failures
from ferrule._versions import REMEDY_FOR_NEW_JAX

_refusals: dict[tuple[str, str], Exception] = {}  # By target and platform.


def register_for_cpu(name: str, handlers: Any, types: Mapping[str, Any]) -> None:
    """Raises `JaxRuntimeError` if XLA refuses. `types` are those of the handlers' states."""
    if any(waiting[0] == name for waiting in compat.waiting_ffi_targets("cpu")):
        raise jax.errors.JaxRuntimeError(f"another handler is already registered as {name}")
    compat.register_ffi_target_now(name, handlers, **types)
    failures.defer_failures_of(name, handlers)


def register_for_cuda(name: str, handlers: Any, types: Mapping[str, Any]) -> None:
    """Waits for JAX to load its plugins, if it has not. `require` tells of a refusal."""

    @functools.cache
    @attempt(name, "cuda")
    def register() -> None:
        for type_name, description in types.items():
            jax.ffi.register_ffi_type(type_name, description, platform="CUDA")
        jax.ffi.register_ffi_target(name, handlers, platform="CUDA")

    compat.for_each_plugin(lambda c_api: register())


@contextlib.contextmanager
def attempt(name: str, platform: str) -> Iterator[None]:
    """Keeps the error of a registration for the calls that need the target `name`."""
    try:
        yield
    except Exception as error:  # A jaxlib of another make may refuse in any way.
        _refusals[name, platform] = error


def require(op: str, name: str, platform: str) -> None:
    """Raises `RuntimeError` if XLA has refused the target `name`, which `op` needs."""
    if error := _refusals.get((name, platform)):
        raise RuntimeError(
            f"{op}: jaxlib {jaxlib.version.__version__} refused Ferrule's handlers for {platform} "
            f"({error}); {REMEDY_FOR_NEW_JAX}"
        ) from error
