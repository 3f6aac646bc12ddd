"""Any CUDA translation unit as a simulated library, with calls opened through the C interface."""

import ctypes

import numpy as np

from ferrule._build import jobs
from ferrule._build.options import BuildOptions
from ferrule._simulator import building

SOURCE = """
#include <ferrule/config.h>
#include <ferrule/cudasim/call.h>

FERRULE_INLINE int where() { return ferrule::cudasim::on_device() ? 10 : 1; }
__global__ void Mark(int* y) { y[threadIdx.x] = where() + threadIdx.x; }

extern "C" [[gnu::visibility("default")]] const char* entry(int* y, int threads) {
  FerruleCudasimBuffer buffer{y, 16, -1, 0};
  auto stream = static_cast<cudaStream_t>(ferrule_cudasim_open_call("mark", &buffer, 1, 0));
  Mark<<<where(), threads, 0, stream>>>(static_cast<int*>(buffer.data));
  return ferrule_cudasim_close_call();
}
"""


def test_a_plain_c_entry_runs_kernels_and_learns_why_they_failed():
    path = "/somewhere/mark.cu"
    job = jobs.Job(
        f'#include "{jobs.mirrored(path)}"',
        "mark",
        BuildOptions(),
        target="cuda",
        files={jobs.mirrored(path): SOURCE.encode()},
    )
    entry = ctypes.CDLL(str(building.build(job).path)).entry
    entry.restype = ctypes.c_char_p
    y = np.zeros(4, np.int32)
    assert entry(y.ctypes, 4) is None
    assert list(y) == [10, 11, 12, 13]
    assert entry(y.ctypes, 0).startswith(b"mark: /somewhere/mark.cu:11: Mark is launched with 0 ")
