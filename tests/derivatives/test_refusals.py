"""What has no derivative is an error with the user's line, and a remedy."""

import subprocess

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ferrule
from ferrule._build import toolchain

LIBRARY = """
extern "C" float hidden(float x) { return x * x; }
extern "C" void stress(float* x) { *x *= *x; }
extern "C" float peek(const float* x) { return *x; }
float state;
extern "C" float squared_state() { return state * state; }
extern "C" float (*chosen())(float) { return hidden; }
"""
HEAD = """#include <atomic>
#include <bit>
#include <cstring>
#include <memory>
#include <algorithm>
#include <numeric>
#include <random>
#include <vector>
using namespace ferrule;
extern "C" float hidden(float), peek(const float*), squared_state(), (*chosen())(float);
extern "C" void stress(float*);
"""
KERNEL = """FERRULE_KERNEL void %s(In<float, "n"> x, In<float> gain, Out<float> y) { %s }\n"""
ON_THE_HEAP = "std::vector<float> v(x.data(), x.data() + x.size()); float& e = v[int(gain)];"
BODIES = {
    "opaque": "y = hidden(x(0));",
    "opaque_by_pointer": "float v = x(0); stress(&v); y = v;",
    "bits": "y = std::bit_cast<float>(0x5f3759df - (std::bit_cast<int>(x(0)) >> 1));",
    "bits_on_the_heap": ON_THE_HEAP
    + "float f = e; y = std::bit_cast<float>(std::bit_cast<int>(f) + 9);",
    "bytes_on_the_heap": ON_THE_HEAP
    + "int i; std::memcpy(&i, &e, 4); i += 1 << 23; std::memcpy(&e, &i, 4); y = v[1];",
    "callback": "y = chosen()(x(0));",
    "opaque_reader": "const float v[] = {x(0)}; y = peek(v);",
    "variable": "extern float state; state = x(0); y = squared_state();",
    "array": "y = peek(&x(gain > 0));",
    "random": "y = x(0) * rand();",
    "shared": "std::vector all(x.size(), std::make_shared<float>(x(0))); y = *all[1];",
    "counter": "static int calls = 0; y = x(0) * ++calls;",
    "twister": "thread_local std::mt19937 draw(1); y = x(0) * (draw() % 9);",
    "congruent": "static std::minstd_rand draw(1); y = x(0) * (draw() % 9);",
    "clock": "static float t = 0; t += 1; y = x(0) * t;",
    "copied": "static uint32_t s = 1; uint32_t v = s;"
    "for (int i = 0; i < x.size(); ++i) v = v * 1664525 + 7; s = v; y = x(0) * (v % 97);",
    "heap_counter": "static std::vector<int> c(1); y = x(0) * ++c[0];",
    "previous": "static float last = 1; y = x(0) * last; last = x(1);",
    "history": "static std::vector<float> v; v.push_back(x(0)); y = x(0) * v.size();",
    "first_call": "static const float first = x(1); y = x(0) * first;",
    "stale": "thread_local std::vector<float> v(9); v[gain] = x(0); y = x(0) * v[2 * gain];",
    "table": "static const auto sums = [&] { std::vector<int> v(40, 1); "
    "std::partial_sum(v.begin(), v.end(), v.begin()); return v; }(); y = x(0) * sums[8 * gain];",
    "scratch": "thread_local std::vector<float> v; v.clear();"
    "for (int i = 0; i < x.size(); ++i) v.push_back(9 * x(i)); y = v[gain - 1];",
    "through_words": ON_THE_HEAP + "uint32_t words[40]; std::memcpy(words, v.data(), 4 * v.size());"
    "std::swap(words[0], words[int(gain)]); std::memcpy(v.data(), words, 4 * v.size()); y = 9 * e;",
    "through_bytes": ON_THE_HEAP + "char bytes[99]; std::memcpy(bytes, v.data(), 4 * v.size());"
    "std::memcpy(&e, bytes + 4 * int(gain - 1), 4 * size_t(gain)); y = 9 * e;",
    "sorted_as_words": ON_THE_HEAP + "std::vector<uint32_t> w(v.size());"
    "std::memcpy(w.data(), v.data(), 4 * v.size()); std::sort(w.rbegin(), w.rend());"
    "std::memcpy(v.data(), w.data(), 4 * v.size()); y = 9 * v.back();",
    "pointer_aside": "float v = 3 * gain; stress(&v); y = x(0) * peek(&v);",
    "aside": "y = x(0) * hidden(gain) * hidden(stop_gradient(x(1)));",
    "bits_aside": "int i = std::bit_cast<int>(stop_gradient(x(1))) + (1 << 23);"
    "y = x(0) * std::bit_cast<float>(i);",
}
WITH_STATE = (
    "counter",
    "twister",
    "congruent",
    "clock",
    "copied",
    "heap_counter",
    "previous",
    "history",
)
X, GAIN = np.float32([2, 3, 4]), np.float32(1)


@pytest.fixture(scope="module")
def ops(tmp_path_factory):
    library = tmp_path_factory.mktemp("library") / "hidden.o"
    command = [*toolchain.host_compiler(()).command, "-c", "-fPIC", "-xc++", "-", "-o", library]
    subprocess.run(command, input=LIBRARY, text=True, check=True)
    source = HEAD + "".join(KERNEL % each for each in BODIES.items())
    with jax.default_device("cpu"):
        yield ferrule.load_inline(source, cxx_flags=[str(library)])


@pytest.mark.parametrize("mode", [jax.grad, jax.jacfwd])
@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("opaque", "passes through `hidden`.*stop_gradient"),
        ("opaque_by_pointer", "calls `stress`"),
        ("opaque_reader", "calls `peek`"),
        ("variable", "calls `squared_state`"),
        ("array", "one of its arrays"),
        ("random", "`rand`.*jax.random"),
        ("shared", "shared_ptr.*unique_ptr"),
        *((name, "static or global variable.*seed") for name in WITH_STATE),
        ("first_call", "from the first call"),
        ("bits", "bits of a float.*stop_gradient"),
        ("bits_on_the_heap", "bits of a float.*stop_gradient"),
    ],
)
def test_the_error_has_the_line_and_a_remedy(ops, name, cause, mode):
    line = HEAD.count("\n") + 1 + list(BODIES).index(name)
    with pytest.raises(ferrule.CompileError, match=f"<inline>:{line}: .*{cause}.*with_derivatives"):
        jax.jit(mode(getattr(ops, name)))(X, GAIN)


@pytest.mark.parametrize("mode", [jax.grad, jax.jacfwd])
def test_bytes_that_turn_out_to_be_a_floats_give_nan_if_they_are_changed(ops, mode):
    slopes = jax.jit(mode(ops.bytes_on_the_heap))
    np.testing.assert_array_equal(slopes(X, GAIN), [0, np.nan, 0])
    np.testing.assert_array_equal(slopes(X, 2 * GAIN), [0, 1, 0])


def test_working_memory_that_is_read_before_it_is_written_fails_the_call(ops, finish):
    with pytest.raises(jax.errors.JaxRuntimeError, match="static or global variable at <inline>"):
        finish(jax.jit(jax.grad(ops.stale))(X, GAIN))


def test_a_pointer_to_a_librarys_code_fails_the_call(ops, finish):
    with pytest.raises(jax.errors.JaxRuntimeError, match="through a pointer at <inline>:17"):
        finish(jax.jit(jax.grad(ops.callback))(X, GAIN))


@pytest.mark.parametrize("mode", [jax.grad, jax.jacfwd])
@pytest.mark.parametrize(
    ("name", "slope"),
    [
        ("aside", 9),
        ("pointer_aside", 9),
        ("bits_aside", 6),
        ("table", 9),
        ("scratch", 9),
        ("through_words", 9),
        ("through_bytes", 9),
        ("sorted_as_words", 9),
    ],
)
def test_what_lies_off_the_derivatives_path_is_taken(ops, name, slope, mode):
    np.testing.assert_array_equal(jax.jit(mode(getattr(ops, name)))(X, GAIN), [slope, 0, 0])


ATOMICS = """
template <class T>
FERRULE_KERNEL void keep(Index<"n"> i, In<T, "n"> x, InOut<int32_t, "1"> count, InOut<T, "m"> y) {
  if (x(i) > 0) y(std::atomic_ref(count(0)).fetch_add(1)) = x(i);
}
template <class T>
FERRULE_KERNEL void tally(Index<"n"> i, In<T, "n"> x, InOut<int32_t, "1"> count, Out<T, "n"> y) {
  if (x(i) > 0) std::atomic_ref(count(0)).fetch_add(1);
  y(i) = x(i) * x(i);
}
"""


def test_an_atomic_may_count_but_not_give_a_slot():
    ops, count = ferrule.load_inline(HEAD + ATOMICS), jnp.zeros(1, jnp.int32)
    np.testing.assert_array_equal(jax.grad(lambda x: ops.tally(x, count).y.sum())(X), 2 * X)
    with pytest.raises(ferrule.CompileError, match=r"<inline>:15: .*atomic.*pass them in"):
        jax.jit(jax.grad(lambda x: ops.keep(x, count, 0 * X).y.sum()))(X)
