"""A kernel that would be unsafe as it is written is compiled with checks, or refused."""

from pathlib import Path
from unittest import mock

import jax
import numpy as np
import pytest

import ferrule
from ferrule._build import toolchain
from ferrule._native import compiled

FOLDER = Path(__file__).parent
FAILED = (jax.errors.JaxRuntimeError, ValueError)
X = np.random.default_rng(0).uniform(0, 4, 1000).astype(np.float32)

LIBRARY = """#include <ferrule/ferrule.h>
#include <cstdlib>
using namespace ferrule;
int order(const void* a, const void* b) { return *(const int*)a - *(const int*)b; }
FERRULE_KERNEL void pick(In<int32_t, "n"> x, In<int32_t> k, Out<int32_t, "n"> y, Out<int32_t> z) {
  for (int64_t i = 0; i < x.size(); ++i) y.data()[i] = x(i);
  qsort(y.data(), y.size(), sizeof(int), order);
  z = PICKED;
}
"""


@pytest.fixture(scope="module")
def ops(load, platform):
    if platform == "cpu":
        pytest.skip("the source is for CUDA")
    return load(FOLDER / "intrinsics.cu")


@pytest.mark.simulated
def test_beside_an_intrinsic_local_arrays_and_divisions_are_checked(ops, finish):
    assert ops.bits(0b111, 2) == 4
    with pytest.raises(FAILED, match=r"index 4 is out of range for a local array.*cu:10"):
        finish(ops.bits(0b1111, 2))
    with pytest.raises(FAILED, match=r"divided by zero at .*cu:10"):
        finish(ops.bits(0b111, 0))


@pytest.mark.simulated
def test_an_atomic_through_a_pointer_adds_up_and_is_checked(ops, finish):
    expected = np.bincount(X.astype(int), np.minimum(X, 1))
    np.testing.assert_allclose(ops.histogram(X), expected, rtol=1e-5)
    with pytest.raises(FAILED, match="index 4 is out of range for y"):
        finish(ops.histogram(X + 1))


@pytest.mark.simulated
def test_a_lambda_that_changes_a_local_runs_in_turn(ops):
    np.testing.assert_allclose(ops.captures(X), np.minimum(X, 1).sum(), rtol=1e-5)


@pytest.mark.simulated
def test_code_for_a_block_is_built_as_written_where_that_is_safe(ops):
    np.testing.assert_allclose(ops.shuffles(X), X.sum(), rtol=1e-5)
    np.testing.assert_array_equal(ops.counts(X.astype(np.int32)), np.bincount(X.astype(int)))
    assert ops.guarded(4) == 3


@pytest.mark.simulated
def test_code_for_a_block_is_refused_where_it_is_not(ops, load):
    with pytest.raises(ferrule.CompileError, match=r"cu:\d+: the threads of races's Team would"):
        ops.races(X)
    with pytest.raises(ferrule.CompileError, match="the threads of races_into_cub's Team would"):
        ops.races_into_cub(X)
    with pytest.raises(ferrule.CompileError, match=r"an integer .*cu:59; rule that out"):
        ops.divides(4)
    unsafe = load(FOLDER / "intrinsics.cu", safe=False)
    assert unsafe.divides(4) == 3


@pytest.mark.simulated
@pytest.mark.parametrize(("length", "threes"), [(4, 4), (400, 1)])
def test_code_for_a_block_has_its_unset_locals_at_zero(ops, length, threes):
    x = np.uint32([[3, 11, 7, 19]] * 40)
    np.testing.assert_array_equal(ops.forgets(x, kLength=length), [[11, threes, 40, 7]] * 40)


@pytest.mark.skipif(not toolchain.find_nvcc(), reason="nvcc is not installed")
@pytest.mark.parametrize("file", ["ptx.cu", "groups.cu"])
def test_a_kernel_that_only_nvcc_builds_is_refused_where_it_is_unsafe(file):
    def lowered(name):
        return jax.jit(getattr(ops, name)).trace(X, 1).lower(lowering_platforms=("cuda",))

    causes = {"strays": "a pointer is out", "indexes": "an index is out", "races": "would race"}
    ops, text = ferrule.load(FOLDER / file), (FOLDER / file).read_text()
    assert "ferrule" in lowered("in_range").as_text()
    lines = {line.rpartition("// ")[2]: i for i, line in enumerate(text.splitlines(), 1)}
    assert lines.keys() >= {"strays", "races"}
    for name in causes.keys() & lines.keys():
        with pytest.raises(ferrule.CompileError, match=causes[name]) as refusal:
            lowered(name)
        assert f"{file}:{lines[name]}" in str(refusal.value).partition("The compiler would")[0]


@pytest.mark.parametrize("platform", ["gpu"], indirect=True)
def test_a_kernel_that_only_nvcc_builds_runs_where_it_is_safe(load):
    x = X[:9] / 4
    np.testing.assert_allclose(
        load(FOLDER / "ptx.cu").in_range(x, 1), np.tanh(x * x[1]).sum(), 2e-3
    )
    np.testing.assert_allclose(load(FOLDER / "groups.cu").in_range(x, 1), 32 * x[1], 1e-6)


@pytest.mark.parametrize(("call", "recurses"), [("down(k)", True), ("(k ? one : two)()", False)])
def test_on_cuda_only_recursion_leaves_a_safe_kernel_to_the_general_route(call, recurses):
    source = """#include <ferrule/ferrule.h>
    using namespace ferrule;
    FERRULE_INLINE int down(int k) { return k < 2 ? k : down(k - 1) + down(k - 2); }
    FERRULE_INLINE int one() { return 55; }
    FERRULE_INLINE int two() { return 2; }
    FERRULE_KERNEL void f(In<int32_t> k, Out<int32_t> y) { y = CALL; }"""
    ops = ferrule.load_inline(source, defines={"CALL": call}, simulate_cuda=True)
    with (
        jax.default_device("cpu"),
        mock.patch.object(compiled, "build", wraps=compiled.build) as built,
    ):
        assert ops.f(10) == 55
    assert built.called == recurses


@pytest.mark.parametrize("picked", ["y.data()[k]", "(&y(1))[k - 1]"])
def test_beside_a_library_a_pointer_is_checked_as_written(picked):
    pick = ferrule.load_inline(LIBRARY, defines={"PICKED": picked}).pick
    x = np.int32([[5, 1, 3], [9, 8, 7]])
    assert "built as it is written" in str(pick.explain(x, 1))
    assert pick(x, np.int32([2, 0]))[1].tolist() == [5, 7]
    for k in ([3, 0], [0, -1]):  # Each would read the other member.
        with pytest.raises(FAILED, match="a pointer is out of range"):
            pick(x, np.int32(k))[1].block_until_ready()


@pytest.mark.parametrize("flags", [[], ["-fopenmp"]])
def test_a_kernel_whose_pointers_are_checked_as_written_keeps_its_flags(flags):
    source = """#include <ferrule/ferrule.h>
    using namespace ferrule;
    FERRULE_KERNEL void rest(In<float, "n"> x, In<int32_t> k, Out<float> y) {
      int step = 1;
      asm("" : "+r"(step));
      const float a = x.data()[k], b = x.data()[k + step];
      y = a * b - x(0);
    }"""
    rest = ferrule.load_inline(source, cxx_flags=["-ffp-contract=off", *flags]).rest
    x = np.float32([np.float32(0.1) * np.float32(0.7), 0.1, 0.7])
    assert rest(x, 1) == 0
    assert "one thread" not in str(rest.explain(x, 1))


@pytest.mark.skipif(not toolchain.find_nvcc(), reason="nvcc is not installed")
@pytest.mark.parametrize("name", ["of_local", "in_team", "by_virtual", "allocated", "counted"])
def test_nvcc_builds_the_general_route(name):
    traced = jax.jit(getattr(ferrule.load(FOLDER / "pointers.cc"), name)).trace(X, 1)
    assert "ferrule" in traced.lower(lowering_platforms=("cuda",)).as_text()


WORKING_MEMORY = """#include <ferrule/ferrule.h>
using namespace ferrule;
FERRULE_KERNEL void mirror(In<float, "n"> x, Out<float> y) {
  static float work[64];
  for (int i = 0; i < x.size(); ++i) work[i] = sin(x(i));
  y = 0;
  for (int i = 0; i < x.size(); ++i) y += MIRRORED * x(i);
}
FERRULE_KERNEL void number(In<float> x, Out<int32_t> y) {
  static int calls = 0;
  y = calls++;
}
"""


@pytest.mark.parametrize("mirrored", ["work[x.size() - 1 - i]", "*(work + x.size() - 1 - i)"])
def test_invocations_take_turns_at_a_static_array(mirrored):
    def twin(x):
        return (jax.numpy.sin(x[:, ::-1]) * x).sum(1)

    op = ferrule.load_inline(WORKING_MEMORY, defines={"MIRRORED": mirrored}).mirror
    x = np.random.default_rng(0).normal(size=(20_000, 64)).astype(np.float32)
    assert "it has one thread, as it changes the variable `work`" in str(op.explain(x))
    np.testing.assert_allclose(op(x), twin(x), atol=1e-4)
    slopes = [jax.grad(lambda x, f=f: f(x).sum())(x) for f in (op, twin)]
    np.testing.assert_allclose(*slopes, atol=1e-4)


def test_a_static_counter_counts_in_order():
    number = ferrule.load_inline(WORKING_MEMORY, defines={"MIRRORED": "0"}).number
    np.testing.assert_array_equal(number(np.zeros(1_000_000, np.float32)), np.arange(1_000_000))


@pytest.mark.parametrize(
    ("variable", "call"),
    [
        ("char text[16]", 'snprintf(text, 16, "%d", int(k))'),
        ("char text[16]", 'sprintf(text, "%d", int(k))'),
        ("char* text = new char[16]", 'snprintf(text, 16, "%d", int(k))'),
    ],
)
def test_invocations_take_turns_at_a_static_that_a_library_writes(variable, call):
    source = """#include <ferrule/ferrule.h>
    #include <cstdio>
    #include <cstdlib>
    using namespace ferrule;
    FERRULE_KERNEL void echo(In<int32_t> k, Out<int32_t> y) {
      static VARIABLE;
      CALL;
      y = atoi(text);
    }"""
    echo = ferrule.load_inline(source, defines={"VARIABLE": variable, "CALL": call}).echo
    k = np.arange(400_000)
    assert "one thread, as a library may change the variable `text`" in str(echo.explain(k))
    np.testing.assert_array_equal(echo(k), k)
