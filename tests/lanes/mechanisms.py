"""Compares a kernel and its derivatives with a twin, and shows which code the compiler gave it."""

import platform

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from compiler.inputs import compiler_input
from ferrule import _compiler

_on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 machine")
OLDER_MACHINES = [pytest.param(name, marks=_on_x86) for name in ("haswell", "x86-64")]
MODES = ("value", "jvp", "vjp")


def whole_numbers(shape, dtype=np.float32, seed=0):
    """So small that their sums and products are exact, in any order."""
    real, imaginary = np.random.default_rng(seed).integers(-2, 3, (2, *shape))
    is_complex = np.issubdtype(dtype, np.complexfloating)
    return (real + 1j * imaginary if is_complex else real).astype(dtype)


def arrays(*shapes, dtype=np.float32):
    return [whole_numbers(shape, dtype, seed) for seed, shape in enumerate(shapes)]


def in_mode(mode, function, twin, args):
    """`function` or one of its derivatives, and the arguments for that."""
    if mode == "value":
        return function, args

    def like(tree):
        return jax.tree.map(lambda each: whole_numbers(each.shape, each.dtype, seed=9), tree)

    if mode == "jvp":
        return lambda *both: jax.jvp(function, *both)[1], (tuple(args), like(tuple(args)))
    seeds = like(jax.eval_shape(twin, *args))
    return lambda at, seeds: jax.vjp(function, *at)[1](seeds), (args, seeds)


def compiled(function, *args):
    """The C++ for a call, and the IR after each pass."""
    llvm, request = compiler_input(function, *args)
    request.traced = True
    output = _compiler.compile(llvm, request)
    return output.code, dict(output.trace)


def compare(mode, op, twin, *args):
    """Requires exactly the twin's results."""
    function, inputs = in_mode(mode, op, twin, args)
    found = jax.jit(lambda *inputs: function(*inputs))(*inputs)
    expected = jax.jit(in_mode(mode, twin, twin, args)[0])(*inputs)
    for one, other in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        wide = np.complex128 if jnp.iscomplexobj(one) else np.float64
        np.testing.assert_array_equal(np.asarray(one, wide), np.asarray(other, wide))


def check(mode, op, twin, *args):
    """Compares a call that has not been built yet, and returns what `compiled` does."""
    function, inputs = in_mode(mode, op, twin, args)
    made = compiled(function, *inputs)
    compare(mode, op, twin, *args)
    return made
