"""Any CUDA translation unit as a simulated library."""

import jax
import numpy as np
import pytest

import ferrule

SOURCE = """
#include <ferrule/config.h>
#include <harness.h>

FERRULE_INLINE int where() { return ferrule::cudasim::on_device() ? 10 : 1; }
__global__ void Mark(int* y) { y[threadIdx.x] = where() + threadIdx.x; }
HANDLER(Mark) { Mark<<<where(), c.n - 1, 0, c.stream>>>(c.out<int>()); }

__device__ int table[4];
HANDLER(Blocking) {
  int *y = c.out<int>(), host[4] = {1, 2, 3, 4}, *address;
  size_t bytes;
  cudaMemset(y, 0, 32);
  cudaMemcpyToSymbol(table, host, 8, 8);
  cudaMemcpyFromSymbol(y, table, 4, 12, cudaMemcpyDeviceToDevice);
  cudaGetSymbolAddress((void**)&address, table);
  cudaGetSymbolSize(&bytes, table);
  cudaMemcpy2D(y + 1, 8, address + 2, 4, 4, 2, cudaMemcpyDeviceToDevice);
  cudaMemset2D(y + 2, 8, 255, 4, 2);
  host[0] = bytes + cudaMemcpyToSymbol(table, host, 8, 12);
  host[1] = cudaMemcpyToSymbol(host, host, 4);
  host[2] = cudaMemset2D(y, 4, 0, 8, 2);
  cudaGetLastError();
  cudaMemcpy(y + 5, host, 12, cudaMemcpyHostToDevice);
}
"""


@pytest.fixture(scope="module")
def path(tmp_path_factory, request):
    path = tmp_path_factory.mktemp("library") / "mark.cu"
    path.write_text(SOURCE)
    ferrule.cudasim.register(path, include_dirs=[request.path.parent])
    return path


def test_blocking_copies_follow_offsets_and_pitches_and_refuse_bad_ones(path):
    y = jax.ffi.ffi_call("SimBlocking", jax.ShapeDtypeStruct((8,), np.int32))(np.zeros(1))
    assert list(y) == [2, 1, -1, 2, -1, 16 + 1, 13, 12]


def test_code_knows_its_side_and_a_failed_launch_names_its_line(path):
    mark = jax.ffi.ffi_call("SimMark", jax.ShapeDtypeStruct((4,), np.int32))
    assert list(mark(np.zeros(5))) == [10, 11, 12, 13]
    with pytest.raises(
        jax.errors.JaxRuntimeError, match=f"SimMark: {path}:7: Mark is launched with 0 "
    ):
        mark(np.zeros(1)).block_until_ready()
