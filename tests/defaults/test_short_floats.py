"""In a kernel, a 16-bit float is rounded only when it is stored in an array."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ferrule

SOURCE = Path(__file__).with_name("short_floats.cc")
AS_WRITTEN = {"cxx_flags": ["-fprofile-update=single"]}
# Where adding one no longer changes a value.
STALLS_AT = {jnp.float16: 2048, jnp.bfloat16: 256}

BYTES = """
#include <ferrule/ferrule.h>
#include <bit>
#include <cstring>
using namespace ferrule;
FERRULE_KERNEL void bits(In<half, "2"> x, Out<uint16_t, "3"> y, Out<half> sum) {
  const half third = x(0) / 3;
  y(0) = std::bit_cast<uint16_t>(third);
  std::memcpy(&y(1), &third, sizeof third);
  y(2) = reinterpret_cast<const uint16_t*>(x.data())[1];
  sum = third + x(1);
}
"""


@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        pytest.param(jnp.bfloat16, {}, id="compiled"),
        pytest.param(jnp.float16, AS_WRITTEN, id="as written"),
        pytest.param(jnp.float16, {"simulate_cuda": True}, id="simulated"),
        pytest.param(
            jnp.bfloat16, {"simulate_cuda": True, "checked": True}, id="simulated checked"
        ),
    ],
)
def test_locals_keep_a_float_and_arrays_round(dtype, options):
    kept, element, scalar = ferrule.load(SOURCE, **options).sums(jnp.ones(4096, dtype))
    assert kept.tolist() == [4096] * 5
    assert element[0] == scalar == STALLS_AT[dtype]


def test_derivatives_keep_a_float_too():
    f, x = ferrule.load(SOURCE).square_of_sum, jnp.ones(4096, jnp.bfloat16)
    assert jax.jvp(f, (x,), (x,)) == (4096 * 4, 4096 * 8)
    assert (jax.grad(f)(x) == 8).all()


@pytest.mark.parametrize("options", [{}, AS_WRITTEN], ids=["compiled", "as written"])
def test_the_bytes_of_a_value_are_its_16_bits(options):
    x = np.float16([1, 5])
    bits, _ = ferrule.load_inline(BYTES, **options).bits(x)
    assert bits.tolist() == np.float16([1 / 3, 1 / 3, 5]).view(np.uint16).tolist()


NARROW = """
#include <ferrule/vec.h>
using namespace ferrule;
template <class T>
FERRULE_KERNEL void k(In<{}, "n"> x, Out<T, "2"> y) {{
  asm("nop");
  {}
}}
"""
ACCUMULATIONS = [
    ("T", "T s = 0; for (const T* p = x.data(); p < x.data() + x.size();) s += *p++; y(0) = s;"),
    ("T", "T s[9] = {}; for (T e : x) s[int(e)] = s[int(e)] + e; y(sizeof(T) - 2) = s[1];"),
    ("Vec<T, 1>", "Vec<T, 1> s; for (const auto& e : x) s += e; y(0) = s[0];"),
]
OTHERS = [
    ("Vec<T, 1>", "float s = 0; for (auto e : x) { T t = e[0] * 1; s += t, y(1) += t; } y(0) = s;"),
    (
        "Vec<T, 1>",
        "T t[9] = {}; for (auto e : x) t[int(e[0])] = max(t[1], e[0]); y(0) = 4096 * t[1];",
    ),
    ("T", "T s = 0; for (int i = 0; i < x.size(); ++i) s += x(i); y(sizeof(float) - 4) = s;"),
    ("Vec<T, 1>", "T b = -1; for (auto e : x) b = e[0] > b + 1 ? e[0] : b; y(0) = 4096 * b;"),
]


def on_ones(element, body):
    x = jnp.ones((4096,) if element == "T" else (4096, 1), jnp.float16)
    return ferrule.load_inline(NARROW.format(element, body)).k(x)


@pytest.mark.parametrize("case", ACCUMULATIONS, ids=["address", "bytes", "vectors"])
def test_a_sum_in_a_local_that_must_round_is_refused(case):
    with (
        jax.default_device("cpu"),
        pytest.raises(ferrule.CompileError, match=r"16-bit local.*float"),
    ):
        on_ones(*case)


@pytest.mark.parametrize("case", OTHERS, ids=["a float", "copies", "other bytes", "a choice"])
def test_other_kernels_that_are_built_as_written_are_right(case):
    with jax.default_device("cpu"):
        assert on_ones(*case)[0] == 4096


IN_MEMORY = """
#include <ferrule/ferrule.h>
#include <algorithm>
#include <vector>
using namespace ferrule;
using T = bfloat16;
FERRULE_KERNEL void on_heap(In<T, "n"> x, Out<T> y) {
  std::vector<T> sums(x.size());
  for (int i = 0; i < x.size(); ++i) sums[i % 2] += x(i);
  const std::vector<T> copied = sums;
  y = copied[0];
}
FERRULE_KERNEL void sorted(In<T, "n"> x, Out<T> y) {
  T sums[40] = {};
  for (int i = 0; i < x.size(); ++i) sums[i % 2] += x(i);
  std::sort(sums, sums + 40);
  y = sums[39];
}
FERRULE_INLINE void add_up(const T* x, int64_t n, T& sum) {
  if (n == 2) return void(sum += *x);
  add_up(x, n / 2, sum);
  add_up(x + n / 2, n / 2, sum);
}
FERRULE_KERNEL void by_recursion(In<T, "n"> x, Out<T> y) {
  T sum = 0;
  add_up(x.data(), x.size(), sum);
  y = sum;
}
"""


@pytest.mark.parametrize("name", ["on_heap", "sorted", "by_recursion"])
def test_a_local_that_has_an_address_keeps_a_float(name):
    op, x = getattr(ferrule.load_inline(IN_MEMORY), name), jnp.ones(4096, jnp.bfloat16)
    with jax.default_device("cpu"):
        assert op(x) == 2048
        assert jax.grad(lambda x: op(x) ** 2)(x).astype(float).sum() == 2 * 2048 * 2048


@pytest.mark.parametrize("name", ["sorted", "by_recursion"])
def test_on_cuda_a_local_that_would_round_is_refused(name):
    op = getattr(ferrule.load_inline(IN_MEMORY, simulate_cuda=True), name)
    with pytest.raises(ferrule.CompileError, match="16-bit local"):
        op(jnp.ones(4096, jnp.bfloat16))


def test_going_through_the_bits_rounds_wherever_the_result_is_kept():
    op = ferrule.load_inline("""#include <ferrule/ferrule.h>
        #include <vector>
        using namespace ferrule;
        FERRULE_KERNEL void f(In<half, "n"> x, In<int> k, Out<float, "5"> y) {
          const half third = x(0) / 3, rounded = half::from_bits(third.bits());
          half first[40], second[40], *const either[] = {first, second};
          std::vector<half> heap(x.size());
          either[k][k] = heap[k] = rounded;
          either[k][k + 1] = third;
          heap[k + 1] = third;
          y(0) = rounded, y(1) = second[k * k], y(2) = heap[k * k];
          y(3) = second[k * k + 1], y(4) = heap[k * k + 1];
        }""").f
    with jax.default_device("cpu"):
        found = op(np.ones(8, "float16"), 1)
    np.testing.assert_array_equal(found, np.float32([np.float16(1 / 3)] * 3 + [1 / 3] * 2))


def test_a_local_keeps_the_rounding_of_an_array_or_of_a_cast():
    op = ferrule.load_inline("""#include <ferrule/ferrule.h>
        using namespace ferrule;
        FERRULE_KERNEL void f(In<float> x, In<int> k, Out<half, "1"> h, Out<float, "2"> y) {
          half copies[40];
          _Float16 casts[40];
          h(0) = x / 3;
          copies[k] = h(0);
          casts[k] = _Float16(x / 7);
          y(0) = copies[k * k], y(1) = casts[k * k];
        }""").f
    with jax.default_device("cpu"):
        np.testing.assert_array_equal(op(1.0, 1).y, np.float16([1 / 3, 1 / 7]))
