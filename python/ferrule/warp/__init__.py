"""NVIDIA Warp kernels and functions inside JAX programs, with Warp's own arguments."""

try:
    from warp import JaxCallableGraphMode, JaxModulePreloadMode
except ImportError as error:
    raise ImportError(
        "ferrule.warp needs NVIDIA Warp 1.20 or later: pip install 'ferrule[warp]'"
    ) from error

from ferrule.warp._callable import clear_jax_callable_graph_cache, jax_callable
from ferrule.warp._ffi_callback import register_ffi_callback
from ferrule.warp._kernel import jax_kernel

# The names that `warp.jax_experimental` had.
GraphMode = JaxCallableGraphMode
ModulePreloadMode = JaxModulePreloadMode

__all__ = [
    "GraphMode",
    "JaxCallableGraphMode",
    "JaxModulePreloadMode",
    "ModulePreloadMode",
    "clear_jax_callable_graph_cache",
    "jax_callable",
    "jax_kernel",
    "register_ffi_callback",
]
