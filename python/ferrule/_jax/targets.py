"""Registers the runtime's handlers with JAX."""

import threading

import jax

from ferrule import _runtime

TARGET = "ferrule"

_XLA_PLATFORMS = {"cpu": "cpu", "cuda": "CUDA"}

_registered = threading.Event()
_lock = threading.Lock()


def register_targets() -> None:
    """Starts no backend: JAX holds a registration back until its platform is there."""
    with _lock:
        if _registered.is_set():
            return
        for platform, xla_platform in _XLA_PLATFORMS.items():
            handlers, state = _runtime.target(platform)
            jax.ffi.register_ffi_type(f"{TARGET}.{platform}.site", state, platform=xla_platform)
            jax.ffi.register_ffi_target(TARGET, handlers, platform=xla_platform)
        _registered.set()
