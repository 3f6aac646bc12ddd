"""Floats of each width have derivatives, wherever they lie, and so do kernels with strings."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ferrule
from derivative_cases import assert_close, gradients, push_forward

SOURCE = """
#include <algorithm>
#include <array>
#include <string_view>
#include <vector>
using namespace ferrule;

template <class T> struct Entry { T value; short id; T weight; };
#pragma pack(push, 1)
template <class T> struct Packed { char tag; T value; char mark; };
#pragma pack(pop)

template <class T>
FERRULE_KERNEL void locals(In<T, "n"> x, In<int32_t> k, Out<T> y) {
  Entry<T> all[4];
  for (int i = 0; i < x.size(); ++i) all[i] = {x(i), short(i), T(2 * x(i))};
  std::swap(all[0], all[k]);
  std::array<T, 2> pair{all[0].value, all[1].weight}, other{x(2), x(3)};
  if (x(0) > 0) pair = other;
  y = pair[0] * pair[1] * all[0].id;
}

template <class T>
FERRULE_KERNEL void heap(In<T, "n"> x, In<int32_t> k, Out<T> y) {
  std::vector<T> row(x.data(), x.data() + x.size());
  std::vector<Packed<T>> all;
  for (const T each : row) all.push_back({char(k), each, char(k)});
  std::swap(all[0], all[k]);
  const T first = all[0].value, second = all[1].value;
  y = (x(0) > 0 ? row[2] * row[3] : 2 * first * second) * all[1].mark;
}

FERRULE_KERNEL void wide(In<double> x, In<float> gain, Out<float> y) {
  y = x * x * 1e-60 * gain * 1e60;
}

template <class T>
FERRULE_KERNEL void activate(In<T> x, Out<T> y, std::string_view kind) {
  y = kind == "square" ? x * x : kind.starts_with("sin") ? sin(x) : x * kind.size();
}
"""
# No product of these rounds, in any type.
ROWS = np.array([[1, 2, 3, -0.5], [-1, 0.5, 3, 2]])


@pytest.fixture(scope="module")
def ops():
    return ferrule.load_inline(SOURCE)


def twin(x):
    return jnp.where(x[:, 0] > 0, x[:, 2] * x[:, 3], 2 * x[:, 2] * x[:, 1]) * 2


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
@pytest.mark.parametrize("name", ["locals", "heap"])
def test_floats_in_structs_keep_their_derivatives(ops, name, dtype):
    def op(x):
        return getattr(ops, name)(x, np.int32(2))

    with jax.default_device("cpu"):
        for jacobian in (jax.jacrev, jax.jacfwd):
            got = jax.jit(jacobian(op))(jnp.asarray(ROWS, dtype))
            assert got.dtype == dtype
            np.testing.assert_array_equal(got.astype(float), jacobian(twin)(ROWS))


@pytest.mark.parametrize("x64", [False, True])
def test_a_double_argument_has_a_gradient_of_its_arrays_type(ops, x64):
    with jax.enable_x64(x64):
        x, gain = jnp.asarray(3.0, float), jnp.float32(2)
        by_x, by_gain = jax.grad(ops.wide, (0, 1))(x, gain)
        assert (by_x.dtype, by_gain.dtype) == (x.dtype, gain.dtype)
        assert_close([by_x, by_gain, jax.jacfwd(ops.wide)(x, gain)], [4 * x, x * x, 4 * x], 1e-6)


@pytest.mark.parametrize(
    ("kind", "expected"), [("square", jnp.square), ("sine", jnp.sin), ("abc", lambda x: 3 * x)]
)
def test_a_static_string_reaches_the_derivative(ops, kind, expected):
    for derivative in (gradients, push_forward):
        got = derivative(lambda x: ops.activate(x, kind=kind), [ROWS])
        assert_close(got, derivative(expected, [ROWS]))
