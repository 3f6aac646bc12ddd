"""`cudasim.register`: options, state, and what it refuses."""

import gc
import re
from pathlib import Path

import jax
import numpy as np
import pytest

import ferrule

HERE = Path(__file__).parent
X = np.arange(64, dtype=np.float32)


def op(name, result=X):
    return jax.ffi.ffi_call(f"Sim{name}", jax.ShapeDtypeStruct(result.shape, result.dtype))


def write(folder, text):
    path = folder / "own.cu"
    path.write_text(text)
    return path


@pytest.fixture(scope="module")
def stateful():
    return ferrule.cudasim.register(HERE / "stateful.cu")


def test_an_instantiate_handler_joins_its_target(stateful):
    assert stateful == ("SimPlanned", "SimLivePlans", "SimInStep")


def test_state_is_made_once_and_ends_with_its_program(stateful):
    def live_plans():
        return int(op("LivePlans", np.int32(0))(X))

    before = live_plans()
    program = jax.jit(lambda x: op("Planned")(x, size=np.int32(64)))
    for _ in range(3):
        np.testing.assert_array_equal(program(X), 4 * X)
    assert live_plans() == before + 1
    del program
    jax.clear_caches()
    gc.collect()
    assert live_plans() == 0


def test_a_failed_instantiate_is_an_error(stateful):
    with pytest.raises(jax.errors.JaxRuntimeError, match="size is negative"):
        op("Planned")(X, size=np.int32(-1))


STATES = """#include "xla/ffi/api/ffi.h"
namespace ffi = xla::ffi;
#define STATEFUL(Type, factor, Target, Maker)                                                     \\
  struct Type { static inline ffi::TypeId id = {}; float by = factor; };                          \\
  ffi::ErrorOr<std::unique_ptr<Type>> Make##Type() { return std::make_unique<Type>(); }           \\
  ffi::Error Run##Type(Type* state, ffi::ResultBuffer<ffi::F32> y) {                              \\
    cudaMemcpy(y->typed_data(), &state->by, 4, cudaMemcpyHostToDevice);                           \\
    return ffi::Error::Success();                                                                 \\
  }                                                                                               \\
  XLA_FFI_DEFINE_HANDLER_SYMBOL(Maker, Make##Type, ffi::Ffi::BindInstantiate());                  \\
  XLA_FFI_DEFINE_HANDLER_SYMBOL(Target, Run##Type,                                                \\
      ffi::Ffi::Bind().Ctx<ffi::State<Type>>().Ret<ffi::Buffer<ffi::F32>>());
"""


def test_a_files_only_instantiate_handler_may_have_any_name(tmp_path):
    ferrule.cudasim.register(write(tmp_path, STATES + "STATEFUL(Five, 5, SimFive, Setup)"))
    assert op("Five", np.float32(0))() == 5


def test_one_of_several_instantiate_handlers_is_not_guessed(tmp_path):
    text = "STATEFUL(Two, 2, SimForward, {}) STATEFUL(Three, 3, SimInverse, {})"
    unnamed = text.format("Plan", "SimForwardUndoPlan")
    with pytest.raises(ferrule.CompileError, match=r"SimForward takes .*SimForwardInstantiate"):
        ferrule.cudasim.register(write(tmp_path, STATES + unnamed))
    named = text.format("SimForwardInstantiate", "SimInverseInstantiate")
    ferrule.cudasim.register(write(tmp_path, STATES + named))
    assert [op(name, np.float32(0))() for name in ("Forward", "Inverse")] == [2, 3]


def test_a_warp_moves_in_step_through_volatile_memory(stateful):
    assert op("InStep", np.float32(0))(X) == X.sum()


def test_registering_again_takes_up_edited_headers_and_options(tmp_path):
    folder = tmp_path / 'odd "name"'
    folder.mkdir()
    source = write(
        folder,
        """#include "base.h"
        #include <harness.h>
        __global__ void Set(int* y) { *y = kBase + TENS + ONES; }
        HANDLER(Edited) { Set<<<1, 1, 0, c.stream>>>(c.out<int>()); }""",
    )
    for base in (100, 200):
        (folder / "base.h").write_text(f"constexpr int kBase = {base};")
        ferrule.cudasim.register(
            source,
            include_dirs=[HERE],
            libraries=["cudart"],
            defines={"TENS": 20},
            nvcc_flags=["-arch=sm_80", "-DONES=3"],
        )
        assert op("Edited", np.int32(0))(X) == base + 23


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("#include <cub/block/block_load.cuh>", "CUB"),
        ("#include <thrust/sort.h>", "Thrust"),
        ("#include <cufft.h>", "cuFFT"),
        ("#include <cuda/atomic>", "libcu++"),
        ('__device__ void f(int x) { asm("mov.u32 %0, %%laneid;" : "=r"(x)); }', "inline PTX"),
        ("__global__ void k() { k<<<1, 1>>>(); }", "dynamic parallelism"),
    ],
)
def test_what_the_simulator_lacks_is_refused_by_name(tmp_path, line, name):
    with pytest.raises(ferrule.CompileError) as caught:
        ferrule.cudasim.register(write(tmp_path, f"\n{line}\n"))
    assert re.match(
        rf"{tmp_path}/own\.cu:2: the CUDA simulator lacks .*{re.escape(name)}", str(caught.value)
    )


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("cub::BlockLoad<int, 32, 1> load;", "BlockLoad"),
        ("int f() { return cub::DeviceHistogram::HistogramEven(); }", "DeviceHistogram"),
        ("namespace cg = cooperative_groups;", "cooperative_groups"),
        ("void f() { cudaStreamBeginCapture(0, {}); }", "cudaStreamBeginCapture"),
        ("void f() { cudaMemPrefetchAsync(0, 0, 0); }", "cudaMemPrefetchAsync"),
        ("__device__ float f(float x) { return __fadd_rz(x, x); }", "__fadd_rz"),
    ],
)
def test_a_name_that_the_simulator_lacks_is_given_with_a_hint(tmp_path, line, name):
    header = "#include <cub/cub.cuh>" if "cub::" in line else ""
    with pytest.raises(ferrule.CompileError) as caught:
        ferrule.cudasim.register(write(tmp_path, f"{header}\n{line}\n"))
    assert re.match(
        rf"(?s){tmp_path}/own\.cu:2: .*{name}.*the CUDA simulator lacks it", str(caught.value)
    )


@pytest.mark.parametrize("header", ["", "#error needs nvcc"])
def test_an_installed_toolkit_does_not_hide_the_refusal(tmp_path, header):
    (tmp_path / "include" / "thrust").mkdir(parents=True)
    (tmp_path / "include" / "thrust" / "sort.h").write_text(header)
    source = write(tmp_path, "\n#include <thrust/sort.h>\n")
    with pytest.raises(ferrule.CompileError, match=r"own\.cu:2: the CUDA simulator lacks Thrust"):
        ferrule.cudasim.register(source, include_dirs=[tmp_path / "include"])


def test_a_cuda_library_is_refused_by_name(tmp_path):
    with pytest.raises(ferrule.CompileError, match="lacks cuBLAS"):
        ferrule.cudasim.register(write(tmp_path, ""), libraries=["cublas"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("__global__ void k() {}\nvoid f() { k<<<1,\n1>>>();\ntypo; }", r"own\.cu:4: .*typo"),
        ("__global__ void k() {}\nvoid f() { k<<<1, 1(); }", r"own\.cu:2: expected a launch"),
        ("\n__global__ void k() { __shared__ float a[20000]; }", r"own\.cu:2: .*48 KiB"),
        ("__global__ void k() {}", "found no handler"),
    ],
)
def test_a_mistake_is_reported_at_its_own_line(tmp_path, text, message):
    with pytest.raises(ferrule.CompileError, match=message):
        ferrule.cudasim.register(write(tmp_path, text))


def test_a_library_may_be_several_files_and_hold_its_python_module(tmp_path):
    texts = {
        "old.c": "int offset(void) { int class = 5, *p = (void*)&class; return *p; }",
        "module.cpp": """#include <nanobind/nanobind.h>
            struct float2 { int own; };
            extern "C" int offset();
            int shift() { return float2{offset()}.own; }
            NB_MODULE(several, m) {
                m.def("shift", &shift).def("fail", [] { throw nanobind::python_error(); });
            }""",
        "handler.cc": """#include <harness.h>
            void launch(cudaStream_t, float*);
            HANDLER(Several) { launch(c.stream, c.out()); }""",
        "kernel.cu": """#include <Python.h>
            int shift();
            extern __device__ float gain;
            __global__ void Set(float* y, int by) { y[threadIdx.x] = gain * threadIdx.x + by; }
            void launch(cudaStream_t s, float* y) { Set<<<1, 65, 0, s>>>(y, shift()); }
            PyMODINIT_FUNC PyInit_kernel() { return PyLong_FromLong(shift()); }""",
        "gain.cu": "__device__ float gain = 3;",
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    paths = [tmp_path / name for name in texts]
    assert ferrule.cudasim.register(*paths, include_dirs=[HERE]) == ("SimSeveral",)
    np.testing.assert_array_equal(op("Several", np.zeros(65, np.float32))(X)[:64], 3 * X + 5)
    [finding] = ferrule.check(op("Several"), X).findings
    assert finding.kind == "out-of-bounds"
    assert f"{tmp_path}/kernel.cu:4" in finding.message


def test_a_mistake_in_a_further_file_is_reported_there(tmp_path):
    (tmp_path / "more.cc").write_text("\nint x = typo;")
    with pytest.raises(ferrule.CompileError, match=r"more\.cc:2: .*typo"):
        ferrule.cudasim.register(write(tmp_path, ""), tmp_path / "more.cc")


def test_a_missing_source_is_named(tmp_path):
    with pytest.raises(ferrule.CompileError, match=r"absent\.cu: cannot read"):
        ferrule.cudasim.register(tmp_path / "absent.cu")


def test_a_radix_sort_in_place_fails_as_cub_forbids_it(tmp_path):
    source = tmp_path / "sort.cu"
    source.write_text("""
        #include <cub/cub.cuh>
        extern "C" void SortsInPlace(cudaStream_t stream, void** buffers, const char*, size_t) {
          int* keys = static_cast<int*>(buffers[0]);
          size_t bytes = 1024;
          void* room;
          cudaMallocAsync(&room, bytes, stream);
          cub::DeviceRadixSort::SortKeys(room, bytes, keys, keys, 4, 0, 32, stream);
        }
    """)
    ferrule.cudasim.register(source)
    sort = jax.ffi.ffi_call("SortsInPlace", np.zeros(4, "i"), custom_call_api_version=1)
    with pytest.raises(jax.errors.JaxRuntimeError, match="not in place"):
        sort().block_until_ready()
