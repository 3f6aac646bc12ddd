"""The work that is both counted on the simulator and timed on a GPU."""

import enum
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import ferrule
from benchmarks import workloads
from benchmarks.gpu import by_hand

KERNELS = Path(__file__).with_name("kernels.cc")
_PEERS = Path(__file__).parents[1] / "peers" / "with_ferrule" / "assorted.cc"


class Size(enum.IntEnum):
    """The elements of an array."""

    REHEARSED = 1 << 16
    COUNTED = 1 << 20  # The least for which Ferrule uses the build of its largest calls.
    TIMED = 1 << 26


def normal(*shape: int, seed: int = 0) -> Array:
    """Drawn on the device, as the host would take longer than the benchmark."""
    return jax.random.normal(jax.random.key(seed), shape, jnp.float32)


@functools.cache
def library(source: Path, simulated: bool) -> ferrule.Library:
    return ferrule.load(source, simulate_cuda=simulated)


@dataclass(frozen=True)
class Case:
    """A kernel's value, or its `vjp` for every float argument with the cotangent passed last."""

    work: str
    kernel: str
    twin: Callable[..., Array]
    make_arguments: Callable[[int], Sequence[Array]]
    source: Path = KERNELS
    dims: Mapping[str, int] = field(default_factory=dict)  # Those that no argument fixes.
    tolerance: float = 1e-4  # Of a result's largest magnitude.
    is_linear: bool = False  # In its first argument, which the gradient then need not read.
    is_gradient: bool = False

    @property
    def name(self) -> str:
        return f"{self.work} {'gradient' if self.is_gradient else 'value'}"

    def arguments(self, size: Size) -> tuple[Array, ...]:
        given = self.make_arguments(int(size))
        if not self.is_gradient:
            return tuple(given)
        result = jax.eval_shape(self.twin, *given)
        return (*given, normal(*result.shape, seed=2).astype(result.dtype))

    def least_bytes(self, arguments: Sequence[Array]) -> int:
        """What the work must read and write."""
        read = arguments[1:] if self.is_gradient and self.is_linear else arguments
        written = jax.tree.leaves(jax.eval_shape(self.with_jnp(), *arguments))
        return sum(array.size * array.dtype.itemsize for array in (*read, *written))

    def with_ferrule(self, *, simulated: bool) -> Callable[..., Any]:
        op = getattr(library(self.source, simulated), self.kernel)
        return self._in_mode(functools.partial(op, **self.dims))

    def with_jnp(self) -> Callable[..., Any]:
        return self._in_mode(self.twin)

    def by_hand(self, *, simulated: bool) -> Callable[..., Any]:
        by_hand.register(simulated=simulated)
        name = self.kernel.title().replace("_", "") + "Vjp" * self.is_gradient
        return by_hand.like(name, self.with_jnp())

    def _in_mode(self, function: Callable[..., Array]) -> Callable[..., Any]:
        def gradients(*given: Array) -> list[Array]:
            *arguments, cotangent = given
            found = jax.vjp(function, *arguments)[1](cotangent)
            return [each for each in found if each.dtype != jax.dtypes.float0]

        return gradients if self.is_gradient else function


def _swiglu(gate: Array, up: Array) -> Array:
    return (jax.nn.silu(gate.astype(jnp.float32)) * up).astype(gate.dtype)


def _nbody(pos: Array, mass: Array) -> Array:
    d = [axis - axis[:, None] for axis in pos.T]
    strength = mass * jax.lax.rsqrt(sum(a * a for a in d) + 0.01) ** 3
    return jnp.stack([(a * strength).sum(1) for a in d], 1)


def _recur(x: Array) -> Array:
    def step(h: Array, column: Array) -> tuple[Array, Array]:
        h = jnp.tanh(h / 2 + column)
        return h, h

    return jax.lax.scan(step, jnp.zeros(len(x)), x.T, unroll=8)[1].T


def _pair(dtype: Any, size: int) -> list[Array]:
    return [normal(size, seed=seed).astype(dtype) for seed in (0, 1)]


def _rows(length: int, size: int) -> list[Array]:
    return [normal(size // length, length)]


def _weighted_rows(length: int, size: int) -> list[Array]:
    return [*_rows(length, size), normal(length, seed=1)]


def _field(size: int) -> list[Array]:
    width = max(round(size**0.5), 1024)
    return [normal(size // width + 2, width + 2)]


def _indexed_rows(size: int) -> list[Array]:
    index = jax.random.randint(jax.random.key(1), (size // 32,), 0, workloads.TABLE_ROWS, jnp.int32)
    return [*_rows(32, size), index]


def _bodies(size: int) -> list[Array]:
    count = {Size.REHEARSED: 512, Size.COUNTED: 1024, Size.TIMED: 16384}[Size(size)]
    mass = np.random.default_rng(1).uniform(0.5, 1.5, count)
    return [normal(count, 3), jnp.asarray(mass, jnp.float32)]


_VALUES = (
    Case("elementwise float", "swiglu", _swiglu, functools.partial(_pair, jnp.float32)),
    Case(
        "elementwise bfloat16",
        "swiglu",
        _swiglu,
        functools.partial(_pair, jnp.bfloat16),
        tolerance=1e-2,
    ),
    *(
        Case(
            f"rms_norm {n}",
            "rms_norm",
            workloads.rms_norm_jnp,
            functools.partial(_weighted_rows, n),
        )
        for n in (4096, 128)
    ),
    Case("softmax", "softmax", jax.nn.softmax, functools.partial(_rows, 1024)),
    Case("stencil", "laplace", workloads.laplace_jnp, _field, is_linear=True),
    Case(
        "index_add",
        "index_add",
        workloads.index_add_jnp,
        _indexed_rows,
        dims={"n": workloads.TABLE_ROWS},
        is_linear=True,
    ),
    Case("nbody", "nbody", _nbody, _bodies, _PEERS),
    Case("scan", "recur", _recur, functools.partial(_rows, 1024)),
)
CASES = tuple(replace(case, is_gradient=mode) for case in _VALUES for mode in (False, True))


def named(name: str) -> Case:
    return next(case for case in CASES if case.name == name)
