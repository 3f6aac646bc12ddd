"""A kernel has derivatives although its file also holds code that only nvcc takes."""

from pathlib import Path

import jax
import jax.numpy as jnp
import pytest

import ferrule
from ferrule._build import toolchain

SOURCE = Path(__file__).with_name("mixed.cu")


@pytest.fixture(scope="module", autouse=True)
def _on_the_cpu():
    with jax.default_device("cpu"):
        yield


@pytest.fixture(scope="module")
def ops():
    return ferrule.load(SOURCE, nvcc_flags=["-DGAIN=2"], simulate_cuda=True)


def twin(x):
    return x**3 + 2 * 5 * x


def test_a_kernel_beside_cudas_headers_variables_and_launches_is_differentiated(ops):
    assert jax.value_and_grad(ops.cube)(2.0) == jax.value_and_grad(twin)(2.0)
    assert ops.ones(jnp.zeros(3)).tolist() == [1, 1, 1]


def test_a_kernel_that_reaches_an_intrinsic_is_built_as_written(ops):
    assert ops.thrice(2.0) == 6
    with pytest.raises(ferrule.CompileError, match=r"mixed.cu:\d+: error: .*'__popc'"):
        jax.grad(ops.thrice)(2.0)


@pytest.mark.parametrize("simulate_cuda", [True, False])
def test_a_kernel_beside_nvidias_libraries_is_differentiated(simulate_cuda):
    if not simulate_cuda and not toolchain.find_nvcc():
        pytest.skip("nvcc is not installed")
    ops = ferrule.load(SOURCE, defines=["WITH_LIBRARIES", "GAIN=2"], simulate_cuda=simulate_cuda)
    assert jax.grad(ops.cube)(2.0) == jax.grad(twin)(2.0)


def test_a_table_that_a_launch_sets_at_the_start_is_not_taken_for_a_constant():
    source = """#include <ferrule/ferrule.h>
        using namespace ferrule;
        __device__ float gain[1] = {1};
        __global__ void set() { gain[0] = 5; }
        static int done = [] { return set<<<1, 1>>>(), 1; }();
        FERRULE_KERNEL void amplify(In<float> x, Out<float> y) { y = gain[0] * x; }
    """
    amplify = ferrule.load_inline(source, language="cuda", simulate_cuda=True).amplify
    assert amplify(1.0) == 5
