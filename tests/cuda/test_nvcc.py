"""What nvcc builds and links, and the programs that are lowered for CUDA. None needs a GPU."""

import ctypes
import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ferrule
import xla_stand_in
from arrays import floats
from derivative_cases import CASES, pull_back, push_forward
from ferrule import _runtime
from ferrule._build import jobs, toolchain
from ferrule._build.options import BuildOptions
from ferrule._native import cuda, glue, host_ops
from ferrule._native.definition import NativeDefinition
from ferrule._programs import tuning
from ferrule._signature import dtypes
from ferrule._signature.model import TypeParam
from ferrule._source import read_file, read_text

pytestmark = pytest.mark.skipif(not toolchain.find_nvcc(), reason="nvcc is not installed")

FOLDER = Path(__file__).parent
TESTS = FOLDER.parent
OPTICS = TESTS.parent / "examples" / "optics"
HEAD = "#include <ferrule/ferrule.h>\nusing namespace ferrule;\n"


@pytest.fixture(scope="module")
def ops():
    return ferrule.load(FOLDER / "kernels.cc")


def lower(function, *arguments):
    return jax.jit(function).trace(*arguments).lower(lowering_platforms=("cuda",))


def one_job(source, instances):
    """Many kernels in one library, as each run of nvcc costs seconds."""
    text = "#include <ferrule/cuda/launch.h>\n"
    for number, (instance, large) in enumerate(instances):
        signature = instance.signature
        batch = (2**21 if large else 1,)
        sizes = dict.fromkeys(signature.dim_names, 3)
        chosen = tuning.choose_for_cuda(
            signature, sizes, batch, {p.name: batch for p in signature.arrays}
        )
        text += (
            f"namespace ferrule::detail::glue::op{number} {{\n"
            f"{glue.describe_op(instance, chosen)}"
            f"FERRULE_GLUE_ENTRY(entry{number}, Op, cuda::Launch<Op>::run)\n}}\n"
        )
    return source.job(epilogue=text, label="many", target="cuda")


def instances(source, types):
    """Each kernel whose template takes only types, for each of `types(name)`."""
    for signature in source.signatures:
        if all(isinstance(t, TypeParam) for t in signature.template):
            definition = NativeDefinition(source, signature)
            for dtype in types(signature.name) if signature.template else [None]:
                yield definition.instance({t.name: dtype for t in signature.template})


def test_every_kind_of_parameter_and_every_type_builds_without_a_warning():
    source = read_file(TESTS / "kernels" / "ops.cc", BuildOptions())
    numbers = [name for name in dtypes.CXX_TYPES if name != "bool"]
    others = {
        "balance": numbers,
        "index_add": ["int8", "float16", "complex128"],
        "summary": ["bfloat16", "float64"],
        "choose": ["bool"],
    }
    wanted = list(instances(source, lambda name: others.get(name, ["float32"])))
    tuned = [each for each in wanted if each.signature.name in ("madd", "advance", "grid_sums")]
    job = one_job(source, [(each, False) for each in wanted] + [(each, True) for each in tuned])
    product = cuda.build_library(job, "cuda")
    assert "warning" not in product.log
    assert hasattr(ctypes.CDLL(str(product.path)), f"entry{len(wanted) + len(tuned) - 1}")


@pytest.fixture(scope="module")
def ptx():
    """The device code of each kernel of kernels.cc."""
    source = read_file(FOLDER / "kernels.cc", BuildOptions())
    kernels = list(instances(source, lambda name: ["complex64"]))
    job = one_job(source, [(each, each.signature.name == "step") for each in kernels])
    text = jobs._run(job, "building", ["-ptx", "-o", "out"], "out", link=False).path.read_text()
    bodies = dict(re.findall(r"\.entry \w*?6kernel\w*?op(\d+)2Op\w*\((.*?)\n}", text, re.DOTALL))
    return {each.signature.name: bodies[str(number)] for number, each in enumerate(kernels)}


def test_a_kernel_has_shared_memory_for_its_tiles_alone(ptx):
    assert re.findall(r"\.shared .*\[(\d+)\]", ptx["mirror"]) == ["256", "256"]


def test_a_failure_exits_its_thread_and_does_not_trap(ptx):
    assert "exit;" in ptx["pick_row"]
    assert "trap;" not in ptx["pick_row"]


def test_sums_and_teams_use_shuffles_and_atomics(ptx):
    assert "shfl.sync" in ptx["tally"]
    assert re.search(r"(atom|red)\.global\.add\.f32", ptx["add_up"])


def test_a_large_elementwise_call_moves_128_bits_at_a_time(ptx):
    assert re.search(r"ld\.global\S*\.v4\.", ptx["step"])
    assert re.search(r"st\.global\S*\.v4\.", ptx["step"])
    assert ".local" not in ptx["step"]
    assert "isspacep" not in ptx["step"] + ptx["add_up"]


def test_comparing_text_does_not_drop_code(ptx):
    assert "12345" in ptx["letter"]
    assert "st.global" in ptx["letter"]


def test_a_kernel_lowers_to_one_recordable_call_with_its_workspace(ops):
    x, bin, bins = jnp.zeros(100, jnp.bfloat16), jnp.zeros(100, jnp.int32), jnp.zeros(3, "bfloat16")
    call, _ = xla_stand_in.lowered_call(lambda x, i, b: ops.add_up(x, i, bins=b), x, bin, bins)
    assert call.attributes["call_target_name"].value == "ferrule_recordable"
    assert [str(result.type) for result in call.results] == [
        "tensor<1xbf16>",
        "tensor<3xbf16>",
        "tensor<1x512xui8>",
    ]
    assert "output_tuple_indices = [1], operand_index = 2" in str(call)
    handlers, _ = _runtime.target("cuda", recordable=True)
    assert xla_stand_in.traits(handlers["execute"]) == xla_stand_in.COMMAND_BUFFER_COMPATIBLE


def test_scratch_is_bounded_however_large_the_batch(ops):
    x = jax.ShapeDtypeStruct((10**6, 20_000), np.float32)
    call, _ = xla_stand_in.lowered_call(partial(ops.reverse, pad=100), x)
    assert 2**30 < np.prod(call.results[-1].type.shape) < 2**31 + 2**20


def test_a_checked_kernel_is_not_recorded():
    checked = ferrule.load(FOLDER / "kernels.cc", checked=True)
    call, _ = xla_stand_in.lowered_call(checked.mirror, floats(64))
    assert call.attributes["call_target_name"].value == "ferrule"


def test_functions_and_effects_link_and_are_not_recorded():
    functions = ferrule.load(FOLDER / "functions.cu")
    text = lower(lambda x: functions.append(functions.scale(x, 2.0)), floats(1)).as_text()
    assert re.findall(r"custom_call @(\w+)", text) == ["ferrule", "ferrule"]
    assert text.count("has_side_effect = true") == 1


def test_cuda_refuses_a_call_without_a_driver_in_the_ops_name(ops):
    if Path("/dev/nvidiactl").exists() or Path("/dev/dxg").exists():
        pytest.skip("this machine has a GPU")
    with pytest.raises(xla_stand_in.HandlerError, match=r"rebase: cannot set up .*cudaError"):
        xla_stand_in.call_op(ops.rebase, floats(4), device=0, stream=1)


@pytest.mark.parametrize(
    ("name", "transform"),
    [
        ("softmax", push_forward),
        ("kepler", pull_back),  # By duals.
        ("memory", pull_back),  # By tape.
    ],
)
def test_derivatives_build(name, transform):
    case, kernels = CASES[name], ferrule.load(TESTS / "derivatives" / "kernels.cc")
    lowered = lower(lambda *x: transform(partial(case.call, kernels), x)[-1], *case.inputs())
    assert re.search(r"@ferrule_recordable.*derivative", lowered.as_text())
    assert ("xui8>" in lowered.as_text()) == (name == "memory"), "room for tapes"


@pytest.mark.parametrize(
    ("twin", "libraries", "header"),
    [("cufft", ["cufft"], "cufft.h"), ("vkfft", ["cuda", "nvrtc"], "vkFFT.h")],
)
def test_the_optical_twins_link(twin, libraries, header):
    if not any(Path(folder, header).exists() for folder in toolchain.cuda_compiler().include_dirs):
        pytest.skip(f"{header} is not installed")
    # VkFFT is 30,000 lines of host code, which take long to optimise.
    options = BuildOptions.create(libraries=libraries, nvcc_flags=["-O0"])
    source = read_file(OPTICS / f"{twin}.cu", replace(options, simulate_cuda=True))
    (signature,) = source.signatures
    job = host_ops.job(source, [NativeDefinition(source, signature).instance({})])
    assert b"ferrule_entry_0" in cuda.build_library(job, "cuda").path.read_bytes()


def test_host_code_that_uses_an_element_does_not_compile():
    text = HEAD + (
        "FERRULE_INLINE float first(auto x) { return x(0); }\n"
        'FERRULE_FUNCTION void peek(In<float, "n"> x, Out<float> y) {\n'
        "  y = first(x);\n"
        "}\n"
    )
    with pytest.raises(ferrule.CompileError, match=r"<inline>:\d.*host code uses an element"):
        lower(ferrule.load_inline(text, language="cuda").peek, floats(2))


def test_code_that_nvcc_would_drop_in_silence_is_refused():
    text = HEAD + (
        "template <class T> T unmarked(T x) { return x + 1; }\n"
        "template <class T> FERRULE_KERNEL void spin(In<T> x, Out<T> y) {\n"
        "  y = unmarked(x) + rand();\n"  # Which has it built as written.
        "}\n"
    )
    with pytest.raises(ferrule.CompileError, match=r"(?s)<inline>:5.*unmarked"):
        lower(ferrule.load_inline(text).spin, floats(2))


@pytest.mark.parametrize(
    ("capabilities", "flags", "expected"),
    [
        ([], [], ["sm_75"]),
        (["9.0", "8.6", "9.0"], [], ["sm_86", "sm_90"]),
        (["9.0"], ["-arch=sm_80"], ["sm_80"]),
        (["99.9"], [], ["sm_75"]),  # Newer than nvcc.
    ],
)
def test_builds_are_for_the_devices_architectures(monkeypatch, capabilities, flags, expected):
    devices = [SimpleNamespace(compute_capability=each) for each in capabilities]
    monkeypatch.setattr(jax, "local_devices", lambda backend: devices)
    job = jobs.Job("__global__ void k() {}", "k", BuildOptions.create(nvcc_flags=flags), "cuda")
    built = cuda.build_library(job, "cuda").path.read_bytes()
    assert sorted({name.decode() for name in re.findall(rb"-arch (sm_\d+)", built)}) == expected


def test_the_bits_of_values_that_are_not_constants_are_counted_on_the_device():
    counts = {"popcount": "popc", "countl_zero": "clz", "countr_zero": "(clz|bfind)"}
    types = ("unsigned", "unsigned long", "unsigned long long")
    cases = [(count, spelled) for count in counts for spelled in types]
    kernels = "".join(
        f'extern "C" __global__ void k{i}({spelled}* x) {{ *x = std::{count}(*x); }}\n'
        for i, (count, spelled) in enumerate(cases)
    )
    text = f"{HEAD}#include <bit>\n{kernels}FERRULE_FUNCTION void f(Out<int> y) {{}}"
    job = read_text(text, BuildOptions(simulate_cuda=True), "cuda").job("cuda")
    ptx = jobs._run(job, "building", ["-ptx", "-o", "out"], "out", link=False).path.read_text()
    for i, (count, spelled) in enumerate(cases):
        body = ptx[ptx.index(f".entry k{i}(") :].partition("ret;")[0]
        assert re.search(rf"\b{counts[count]}\.", body), (count, spelled)
