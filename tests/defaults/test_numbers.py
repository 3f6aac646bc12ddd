"""Conversions and shifts that C++ leaves undefined give what they do in `jax.numpy`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ferrule

INTEGERS = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64")
OUTS = ", ".join(f"Out<{name}_t> as_{name}" for name in INTEGERS)
SOURCE = f"""#include <ferrule/ferrule.h>
using namespace ferrule;
template <class T>
FERRULE_KERNEL void converted(In<T> x, {OUTS}) {{
  {" ".join(f"as_{name} = {name}_t(x);" for name in INTEGERS)}
}}
template <std::integral T>
FERRULE_KERNEL void shifted(In<T> x, In<T> by, Out<T> left, Out<T> right) {{
  left = x << by;
  right = x >> by;
}}
FERRULE_KERNEL void nearest(In<float, "n"> x, In<float> at, Out<float> y, Out<int> least) {{
  y = x(clamp(int(at), 0, int(x.size()) - 1));
  int found = __builtin_huge_valf();
  for (const float each : x) found = min(found, int(each));
  least = found;
}}
FERRULE_KERNEL void low_bytes(In<uint32_t> x, Out<uint32_t, "5"> y) {{
  for (int i = 0; i < 5; ++i) y(i) = x & ((1u << 8 * i) - 1);
}}
FERRULE_KERNEL void high_bytes(In<int32_t> x, Out<int32_t, "5"> y) {{
  for (int i = 0; i < 5; ++i) y(i) = x >> 8 * i;
}}
FERRULE_INLINE float piecewise(float x) {{
  if (x < 0) return 1;
  if (x > 0) return 2;
}}
FERRULE_KERNEL void without_return(In<float> x, Out<float> y) {{ y = piecewise(x); }}
"""

pytestmark = [pytest.mark.simulated, pytest.mark.filterwarnings("ignore::UserWarning")]


@pytest.fixture(scope="module")
def ops(platform):
    with jax.enable_x64():
        yield ferrule.load_inline(SOURCE, simulate_cuda=platform == "simulator")


def nearest_integer(value, dtype):
    limits = np.iinfo(dtype)
    return 0 if np.isnan(value) else int(max(min(float(value), limits.max), limits.min))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_float_out_of_range_gives_the_nearest_integer(ops, dtype):
    edges = (2.0 ** np.array([0, 7, 8, 15, 16, 31, 32, 63, 64, 100])).astype(dtype)
    sizes = np.concatenate([edges, np.nextafter(edges, 0), edges * 1.5, [0, np.inf, np.nan]])
    x = np.concatenate([sizes, -sizes]).astype(dtype)
    together, alone = ops.converted(x), [ops.converted(each) for each in x]
    for i, name in enumerate(INTEGERS):
        expected = [nearest_integer(each, name) for each in x]
        assert together[i].tolist() == [int(each[i]) for each in alone] == expected
        assert jnp.asarray(x).astype(name).tolist() == expected


def test_a_clamp_and_a_constant_see_the_nearest_integer(ops):
    x, at = np.float32([5, 3, 7]), np.float32([1e20, np.inf, -1e20, 1])
    y, least = ops.nearest(x, at)
    assert (y.tolist(), least.tolist()) == ([7, 7, 5, 3], [3] * 4)


@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64"])
def test_a_shift_by_the_width_or_more_leaves_nothing(ops, dtype):
    x, by = (each.ravel().astype(dtype) for each in np.meshgrid([-77, 5], np.arange(-2, 70)))
    expected = np.stack([jnp.left_shift(x, by), jnp.right_shift(x, by)])
    np.testing.assert_array_equal(ops.shifted(x, by), expected)
    np.testing.assert_array_equal(np.transpose([*map(ops.shifted, x, by)]), expected)


def test_a_helper_that_returns_nothing_fails_the_call(ops, finish):
    x = np.float32([-1, 1] * 20)
    assert ops.without_return(x).tolist() == [1, 2] * 20
    x[21] = 0
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"ends without returning a value.*:\d+"):
        finish(ops.without_return(x))


def test_such_a_shift_leaves_nothing_in_an_unrolled_loop(ops):
    assert ops.low_bytes(np.uint32(0x12345678)).tolist() == [0, 0x78, 0x5678, 0x345678, 0x12345678]
    assert ops.high_bytes(np.int32(-(2**30))).tolist() == [-(2**30) >> 8 * i for i in range(5)]


@pytest.mark.parametrize(
    ("expression", "bad", "message"),
    [
        ("int(1e9f * k) / 1000000000", 3, "a float does not fit its integer"),
        ("(1u << k) / 2", 32, "a shift is by the width or more"),
    ],
)
def test_they_fail_the_call_in_a_kernel_that_the_host_builds(expression, bad, message):
    source = f"""#include <ferrule/ferrule.h>
    FERRULE_KERNEL void f(ferrule::In<int> k, ferrule::Out<int> y) {{
      asm volatile("");
      y = {expression};
    }}"""
    with jax.default_device("cpu"):
        op = ferrule.load_inline(source).f
        assert op(1) == 1
        with pytest.raises(jax.errors.JaxRuntimeError, match=message):
            op(bad).block_until_ready()


def test_a_local_array_of_negative_length_fails_the_call():
    source = """#include <ferrule/ferrule.h>
    FERRULE_KERNEL void f(ferrule::In<int> k, ferrule::Out<int> y) {
      char cells[k];
      for (int i = 0; i < k; ++i) cells[i] = i;
      for (int i = 0; i < k; ++i) y += cells[k - 1 - i];
    }"""
    with jax.default_device("cpu"):
        op = ferrule.load_inline(source).f
        assert op(np.int32([0, 4])).tolist() == [0, 6]
        with pytest.raises(jax.errors.JaxRuntimeError, match="has a negative length"):
            op(-1).block_until_ready()
