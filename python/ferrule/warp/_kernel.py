"""`jax_kernel`: a Warp kernel, and its adjoint, as a JAX function."""

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import warp as wp

from ferrule._callbacks.context import Context
from ferrule._jax.sharding.types import vary_together
from ferrule._signature.model import Role
from ferrule.warp import _interface, _internals
from ferrule.warp._binding import Buffer, binding, merges_batch
from ferrule.warp._devices import Loader, place_of
from ferrule.warp._interface import Array, OutputDims, Shape

# Launch dims, or `None` for the shape of the first array; and the scalar arguments.
Launch = tuple[Shape | None, tuple[Any, ...]]


@dataclass(eq=False)
class JaxKernel:
    """What `jax_kernel` returns. Calling it gives a list: in-out arrays, then outputs."""

    kernel: Any
    _num_outputs: int
    _vmap_method: str | None
    _launch_dims: Shape | None
    _output_dims: OutputDims | None
    _in_out: tuple[str, ...]
    _preload_mode: Any
    _has_side_effect: bool
    block_dim: int | None
    _cpu_blocks: bool | None

    def __post_init__(self) -> None:
        self.__name__ = name = self.kernel.func.__name__
        annotations = _internals.kernel_annotations(self.kernel)
        self._interface = _interface.read_interface(
            name, annotations, self._num_outputs, self._in_out
        )
        self._merges = merges_batch(name, self._vmap_method)
        self._loader = Loader(
            self.kernel.module, self._preload_mode, self.block_dim, self._cpu_blocks
        )
        self._binding = self._bind(name, self._interface.arrays)

    def __call__(
        self,
        *args: Any,
        output_dims: Any = None,
        launch_dims: Any = None,
        vmap_method: str | None = None,
    ) -> list[Any]:
        arrays, constants = self._interface.split(args)
        return self._forward(
            arrays,
            (
                self._launch_dims if launch_dims is None else _interface.as_shape(launch_dims),
                constants,
            ),
            self._output_dims if output_dims is None else _interface.as_output_dims(output_dims),
            self._merges if vmap_method is None else merges_batch(self.__name__, vmap_method),
        )

    def _forward(
        self, arrays: Sequence[Any], launch: Launch, output_dims: OutputDims | None, merges: bool
    ) -> list[Any]:
        dims = launch[0] or self._interface.first_shape(arrays, "launch_dims")
        _internals.check_launch_dims(self.kernel, dims, self.block_dim)
        shapes = self._interface.output_shapes(dims if output_dims is None else output_dims)
        self._loader.preload()
        return self._binding(arrays, shapes, launch, merges)

    def _bind(self, name: str, params: Sequence[Array]) -> Callable[..., list[Any]]:
        run = partial(self._run, params)
        return binding(name, self.kernel.func, params, run, self._has_side_effect, True)

    def _run(
        self,
        params: Sequence[Array],
        buffers: Sequence[Buffer],
        member: int,
        launch: Launch,
        ctx: Context,
    ) -> None:
        dims, constants = launch
        first, shape = params[0], buffers[0][1]
        if dims is None:
            dims = _interface.warp_shape(first, shape)
        elif len(shape) > first.ndim + len(first.inner):
            dims = (shape[0] * dims[0], *dims[1:])
        arrays = list(map(_describe, params, buffers))
        adjoints = self._adjoints(arrays)
        place = place_of(ctx)
        with place.lock:
            block_dim = self._loader.load(place.device)
            wp.launch(
                self.kernel,
                self._threads(dims, block_dim),
                self._interface.join(arrays, constants),
                adj_inputs=adjoints,
                adjoint=bool(adjoints),
                device=place.device,
                stream=place.stream,
                block_dim=block_dim,
                record_tape=False,
            )

    def _threads(self, dims: Shape, block_dim: int) -> Shape:
        """What to launch for `dims`."""
        return dims

    def _adjoints(self, arrays: Sequence[Any]) -> list[Any]:
        """For a backward launch, whose arrays go on past the kernel's, one for each parameter."""
        params = self._interface.params
        if len(arrays) == len(self._interface.arrays):
            return []
        given = iter(arrays[len(self._interface.arrays) :])
        adjoints = {p: next(given) for p in params if _has_gradient(p)}
        # A view of an array, such as `x[row]`, finds the adjoint only here.
        for param, array in zip(self._interface.arrays, arrays, strict=False):
            array.grad = adjoints[param].data if param in adjoints else 0
        return [adjoints.get(p) for p in params]


class DifferentiableKernel(JaxKernel):
    """What `jax_kernel` returns with `enable_backward`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        # A kernel with fixed launch dims may or may not loop over a merged batch axis itself.
        self._merges = self._merges and self._launch_dims is None
        arrays = self._interface.arrays
        # The outputs' adjoints are in-out as well: Warp clears each element as it consumes it.
        self._backward = self._bind(
            f"{self.__name__}_backward",
            [replace(p, role=Role.IN) for p in arrays]
            + [
                replace(p, name=f"adj_{p.name}", role=Role.INOUT)
                for p in arrays
                if _has_gradient(p)
            ],
        )
        self._jitted = lru_cache(maxsize=1024)(self._differentiable)

    def __call__(self, *args: Any, **options: Any) -> list[Any]:
        for option in options:
            if option not in ("launch_dims", "output_dims", "vmap_method"):
                raise TypeError(f"{self.__name__}: unexpected keyword argument '{option}'")
            fault = (
                "is not supported" if option == "output_dims" else "cannot be overridden per-call"
            )
            raise TypeError(f"{self.__name__}: {option} {fault} when enable_backward=True")
        arrays, constants = self._interface.split(args)
        # Their text keeps 0.0 apart from -0.0.
        return self._jitted(constants, repr(constants))(*arrays)  # type: ignore[no-any-return]

    def _threads(self, dims: Shape, block_dim: int) -> Shape:
        """Warp repeats a thread along the axes that `wp.tid()` does not count. Its stores do not
        show that, but each repeat would add to the gradient. Only a block's threads may be alike.
        """
        rank, cooperates = _internals.thread_use(self.kernel)
        counted, repeats = dims[:rank], math.prod(dims[rank:])
        if repeats <= 1:
            return dims
        if not cooperates:
            return counted or (1,)
        if repeats % block_dim:
            raise ValueError(
                f"the launch dims {dims} give each wp.tid() {repeats} threads, which are not whole "
                f"blocks of {block_dim}, so the gradient would be wrong; set launch_dims to "
                f"{(*counted, block_dim)}"
            )
        return (*counted, block_dim)

    def _differentiable(self, constants: tuple[Any, ...], _: str) -> Any:
        launch = self._launch_dims, constants

        @jax.custom_vjp
        def function(*inputs: Any) -> list[Any]:
            # As in Warp, the launch dims do not shape the outputs here.
            dims = self._interface.first_shape(inputs, "the outputs' shape") if inputs else None
            return self._forward(inputs, launch, dims, self._merges)

        def forward(*inputs: Any) -> tuple[list[Any], tuple[Any, Any]]:
            outputs = function(*inputs)
            return outputs, (inputs, outputs)

        def backward(saved: tuple[Any, Any], cotangents: Sequence[Any]) -> tuple[Any, ...]:
            inputs, outputs = saved
            wanted = [_has_gradient(p) for p in self._interface.arrays]
            seeds = [*map(jnp.zeros_like, inputs), *cotangents]
            adjoints = [seed for seed, keep in zip(seeds, wanted, strict=True) if keep]
            results = iter(self._backward([*inputs, *outputs, *adjoints], [], launch, self._merges))
            return tuple(next(results) if keep else None for keep in wanted[: len(inputs)])

        function.defvjp(forward, backward)

        def call(*inputs: Any) -> list[Any]:
            # In `shard_map`, this is where JAX sums the gradient of an array that shards share.
            return function(*vary_together(inputs))

        call.__name__ = self.__name__
        return jax.jit(call)


def _has_gradient(param: Any) -> bool:
    return isinstance(param, Array) and jnp.issubdtype(param.dtype, jnp.floating)


def _describe(param: Array, buffer: Buffer) -> Any:
    """What a kernel gets for an array: much quicker to make than a `wp.array`."""
    descriptor = _internals.ArrayDescriptor.from_buffer_copy(_template(param, buffer[1]))
    descriptor.data = buffer[0]
    return descriptor


@lru_cache(maxsize=4096)
def _template(param: Array, shape: tuple[int, ...]) -> bytes:
    shape = _interface.warp_shape(param, shape)
    element = param.dtype.itemsize * math.prod(param.inner)
    strides = [element * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    if max(*shape, *strides) > _internals.INT32_MAX:
        raise ValueError(
            f"'{param.name}' has the shape {shape}, but Warp holds lengths and strides in 32 bits"
        )
    return bytes(_internals.ArrayDescriptor(0, 0, len(shape), shape, strides))


# Wrapping a kernel again, as code inside a traced function does, must not compile it again.
_WRAPPERS = cache(JaxKernel), cache(DifferentiableKernel)


def jax_kernel(
    kernel: Any,
    num_outputs: int = 1,
    vmap_method: str | None = None,
    launch_dims: Any = None,
    output_dims: Any = None,
    in_out_argnames: Iterable[str] | None = None,
    module_preload_mode: Any = wp.JaxModulePreloadMode.CURRENT_DEVICE,
    enable_backward: bool = False,
    has_side_effect: bool = False,
    block_dim: int | None = None,
) -> JaxKernel:
    """Makes a JAX function of a Warp kernel.

    The arguments are those of `warp.jax_kernel`, with one difference: with no `vmap_method`,
    `vmap` launches the kernel once for each member, which is right for every kernel.
    """
    if not isinstance(kernel, wp.Kernel):
        raise TypeError(
            f"jax_kernel: expected a @wp.kernel, got {kernel!r}; jax_callable takes a function"
        )
    if block_dim is not None:
        if isinstance(block_dim, bool) or not hasattr(block_dim, "__index__"):
            raise TypeError(f"jax_kernel: block_dim must be an integer or None, got {block_dim!r}")
        if (block_dim := operator.index(block_dim)) <= 0:
            raise ValueError(f"jax_kernel: block_dim must be positive, got {block_dim}")
    in_out = _interface.as_names(in_out_argnames)
    if enable_backward and (in_out or output_dims is not None):
        raise NotImplementedError(
            "jax_kernel: in_out_argnames and output_dims are not supported when "
            "enable_backward=True; give the function a jax.custom_vjp instead"
        )
    return _WRAPPERS[bool(enable_backward)](
        kernel,
        num_outputs,
        vmap_method,
        None if launch_dims is None else _interface.as_shape(launch_dims),
        _interface.as_output_dims(output_dims),
        in_out,
        module_preload_mode,
        has_side_effect,
        block_dim,
        # The adjoint must run with the blocks that the forward launch had.
        bool(wp.config.enable_cpu_blocks) if enable_backward else None,
    )
