"""The Warp device and stream of a call, and loading modules on them."""

import contextlib
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import jax
import warp as wp

from ferrule._callbacks.context import Context
from ferrule._jax.compat import local_devices
from ferrule.warp import _internals

# A Warp device takes one call at a time: it has one current stream, loading a module twice at
# once is not safe, and CPU kernels keep their tiles behind a static pointer.
_locks: dict[str, threading.RLock] = {}


@dataclass(frozen=True, eq=False)
class Place:
    device: Any
    stream: Any  # `None` on the CPU.

    @cached_property
    def lock(self) -> threading.RLock:
        return _locks.setdefault(self.device.alias, threading.RLock())

    @contextlib.contextmanager
    def as_default(self) -> Iterator[None]:
        """Makes this where `wp.launch` and the rest work, on this thread, unless told otherwise."""
        _internals.allow_overriding_default_device()
        before, _internals.override.device = _internals.override.device, self.device
        try:
            # XLA has ordered the stream already, and waiting on another would break a capture.
            with self.lock, wp.ScopedStream(self.stream, sync_enter=False):
                yield
        finally:
            _internals.override.device = before


def is_supported(ctx: Context) -> bool:
    return bool(wp.is_cpu_available() if ctx.platform == "cpu" else wp.is_cuda_available())


def place_of(ctx: Context) -> Place:
    if not is_supported(ctx):
        raise RuntimeError(
            f"this build of Warp does not include {ctx.platform.upper()} support, or found no such "
            "device; move the arrays to a device that wp.get_devices() lists"
        )
    return _place(ctx)


@lru_cache(maxsize=1024)
def _place(ctx: Context) -> Place:
    if ctx.platform == "cpu":
        return Place(wp.get_device("cpu"), None)
    device = wp.get_cuda_device(ctx.device)
    return Place(device, wp.Stream(device, cuda_stream=ctx.stream))


class Loader:
    """Loads one module for one wrapper."""

    def __init__(
        self, module: Any, mode: Any, block_dim: int | None = None, cpu_blocks: bool | None = None
    ) -> None:
        self._module = module
        self._mode = wp.JaxModulePreloadMode(mode)
        self._block_dim = block_dim
        self._cpu_blocks = cpu_blocks
        self._preloaded: set[Any] = set()
        # A graph that XLA recorded may still use a build that Warp has since replaced.
        self._in_graphs: set[Any] = set()

    def load(self, device: Any) -> int:
        """Returns the block size that the module was loaded for. Needs the device's lock."""
        block_dim = _internals.block_dim_on(device, self._block_dim, self._cpu_blocks)
        loaded = self._module.load(device, int(block_dim))
        if loaded is None:
            raise RuntimeError(
                f"Failed to load Warp module '{self._module.name}' on device '{device}', as an "
                "earlier build of it failed"
            )
        if not device.is_cpu:
            self._in_graphs.add(loaded)
        return block_dim

    def preload(self) -> None:
        """Loads ahead of the call, on a guess at its device. The call loads for its real one."""
        for jax_device in self._devices_to_preload():
            if jax_device in self._preloaded:
                continue
            try:
                device = wp.device_from_jax(jax_device)
            except (IndexError, RuntimeError):  # Warp does not know this device.
                pass
            else:
                with Place(device, None).lock:
                    self.load(device)
            self._preloaded.add(jax_device)

    def _devices_to_preload(self) -> list[Any]:
        if self._mode == wp.JaxModulePreloadMode.NONE:
            return []
        if self._mode == wp.JaxModulePreloadMode.ALL_DEVICES:
            return [*local_devices("cpu"), *local_devices("cuda")]
        default = jax.default_device.value
        if default is None or isinstance(default, str):
            return local_devices(default)[:1]
        return [default]
