"""Code that nvcc builds as it is written means what it does on the CPU."""

import re
from types import SimpleNamespace

import jax
import numpy as np
import pytest

import ferrule
from ferrule._build import jobs, toolchain
from ferrule._build.options import BuildOptions
from ferrule._source import read_text

HEAD = "#include <ferrule/ferrule.h>\nusing namespace ferrule;\n"
needs_nvcc = pytest.mark.skipif(not toolchain.find_nvcc(), reason="nvcc is not installed")

EXTREMES = """
#include <algorithm>
FERRULE_INLINE float beside_std(float a, float b) { using namespace std; return max(a, b); }
__global__ void extremes(const float* x, float* y, int n) {
  y[0] = min(x[0], x[1]);
  y[1] = max(double{x[0]}, x[1]);
  y[2] = beside_std(x[0], x[1]);
  y[3] = min(-n, blockDim.x);
  y[4] = std::max(x[0], x[1]);
}
FERRULE_FUNCTION void f(Context& context, In<float, "2"> x, Out<float, "5"> y) {
  extremes<<<1, 1, 0, context.stream()>>>(x.data(), y.data(), 2);
}
"""

# nvcc works out each value, so that its output shows them without a GPU.
CONSTANTS = """
#include <bit>
#include <complex>
#include <numeric>
__global__ void constants(volatile double* y) {
  std::complex<float> z(1, 2), w;
  w = 3;
  z *= std::complex<float>(3, 4);
  z += w;
  z /= std::complex<float>(0, 2);
  std::complex<double> wide = z;
  wide -= 1;
  wide = wide * wide;
  y[0] = wide.real();
  y[1] = wide.imag();
  y[2] = std::popcount(0xf00ul) + 10 * std::countr_zero(8u) + 100 * std::bit_width(5u);
  y[3] = min(-2, 3u);
  y[4] = max(1.0, double{NAN});
}
FERRULE_FUNCTION void f(Out<int> y) {}
"""


@pytest.mark.simulated
@pytest.mark.parametrize("platform", ["simulator", "gpu"], indirect=True)
def test_min_and_max_keep_a_nan_and_a_sign_in_cuda_source(platform):
    f = ferrule.load_inline(HEAD + EXTREMES, language="cuda", simulate_cuda=platform != "gpu").f
    np.testing.assert_array_equal(f(np.float32([1, np.nan])), [np.nan, np.nan, np.nan, -2, 1])


@needs_nvcc
def test_nvcc_computes_with_the_standard_library():
    source = read_text(HEAD + CONSTANTS, BuildOptions(simulate_cuda=True), "cuda")
    job = source.job(epilogue="//", label="constants", target="cuda")
    ptx = jobs._run(job, "building", ["-ptx", "-o", "out"], "out", link=False).path.read_text()
    body = ptx[ptx.index(".entry _Z9constants") :].partition("ret;")[0]
    stored = [int(bits, 0) % 2**64 for bits in re.findall(r"mov\.u64\s+%rd\d+, (-?\d+);", body)]
    wide = (((1 + 2j) * (3 + 4j) + 3) / 2j - 1) ** 2
    expected = [wide.real, wide.imag, 334, -2, np.nan]
    np.testing.assert_array_equal(np.uint64(stored).view(np.float64), expected)


@needs_nvcc
def test_a_kernel_that_nvcc_would_empty_is_refused_or_compiled():
    source = """#include <vector>
    FERRULE_KERNEL void f(In<int> n, Out<float> y) { y = std::vector<float>(n, 1).back(); }"""
    with jax.default_device("cpu"):
        assert ferrule.load_inline(HEAD + source, simulate_cuda=True).f(3) == 1
    jax.jit(ferrule.load_inline(HEAD + source).f).trace(3).lower(lowering_platforms=("cuda",))
    traced = jax.jit(ferrule.load_inline(HEAD + source, safe=False).f).trace(3)
    with pytest.raises(ferrule.CompileError, match=r"device code in f reaches .*Scratch"):
        traced.lower(lowering_platforms=("cuda",))


@needs_nvcc
@pytest.mark.parametrize(
    ("capabilities", "flags", "guard"),
    [
        (["9.0"], ["-Xptxas", "-O3"], "__CUDA_ARCH__ >= 900"),
        ([], ["-gencode", "code=sm_90,arch=compute_90"], "__CUDA_ARCH__ >= 900"),
        (["12.0"], [], "__CUDA_ARCH__ >= 900"),
        (["99.9"], [], "1"),  # Newer than nvcc.
        ([], [f"-gencode=arch=compute_{n},code=sm_{n}" for n in (80, 90)], "__CUDA_ARCH__ == 800"),
    ],
)
def test_a_dropped_call_is_refused_on_each_architecture(monkeypatch, capabilities, flags, guard):
    source = f"""#include <vector>
    template <class T> __global__ void fill(T* y, int n) {{
    #if {guard}
      *y = std::vector<T>(n, 1).back();
    #elif defined(__CUDA_ARCH__)
      static_assert(sizeof(T) && __CUDA_ARCH__ >= 800, "needs a newer GPU");
    #endif
    }}
    template <class T> FERRULE_FUNCTION void f(Context& context, In<T, "n"> x, Out<T, "n"> y) {{
      fill<<<1, 1, 0, context.stream()>>>(y.data(), 3);
    }}"""
    op = ferrule.load_inline(HEAD + source, language="cuda", nvcc_flags=flags).f
    devices = [SimpleNamespace(compute_capability=each) for each in capabilities]
    traced = jax.jit(op).trace(np.ones(1, np.float32))
    monkeypatch.setattr(jax, "local_devices", lambda backend: devices)
    with pytest.raises(ferrule.CompileError, match=r"device code in \S+ reaches .*Scratch"):
        traced.lower(lowering_platforms=("cuda",))
