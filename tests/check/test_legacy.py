"""Handlers from before the typed FFI, and a package's own names for its CUDA handlers."""

import ctypes
import struct
from pathlib import Path

import jax
import numpy as np
import pytest
from jax.extend.core import Primitive
from jax.interpreters import mlir

import ferrule
from check.more_cases import IDS, TABLE, X, op, spec
from check.verdicts import expect
from faults.loading import build

HERE = Path(__file__).parent
SIZES = struct.pack("ii", TABLE.size, IDS.size)


def legacy(target, opaque=SIZES, results=None, version=2, **options):
    options |= {"custom_call_api_version": version, "legacy_backend_config": opaque}
    return op(target, results, **options)


def counted(table, ids):
    return table + np.bincount(ids)


@pytest.fixture(scope="module")
def library():
    library = ctypes.CDLL(str(build(HERE / "legacy.cc")))
    for name in ("split", "total"):
        jax.ffi.register_ffi_target(f"old_{name}", jax.ffi.pycapsule(library[name]), api_version=0)
    return library


@pytest.fixture(scope="module")
def simulated():
    return ferrule.cudasim.register(HERE / "legacy.cu")


def test_a_cpu_handler_with_several_results_is_examined(library):
    split = legacy("old_split", None, (spec(10), spec(10)), version=1)
    expect("", lambda x: split(np.int32(10), x), X, reference=lambda x: (x.clip(0), x.clip(max=0)))
    expect("output-unwritten output-unwritten", lambda x: split(np.int32(9), x), X)


def test_a_cpu_handler_gets_its_opaque_bytes_and_a_status(library):
    def total(opaque, **options):
        return legacy("old_total", opaque, spec(), version=3, **options)

    expect("", total(b"\x0a\x01"), X, reference=np.sum)
    expect("output-read", total(b"\x0a\x00"), X)
    expect("batch-mismatch", total(b"\x0a\x01", vmap_method="broadcast_all"), X)
    assert "another size" in ferrule.check(total(b""), X).unchecked[0].reason
    assert "legacy" in ferrule.check(op("old_total"), X).unchecked[0].reason


def test_a_cuda_handler_runs_and_reports_its_failure(simulated):
    assert simulated == ("count_f32", "careless_count")
    np.testing.assert_array_equal(legacy("count_f32")(TABLE, IDS), counted(TABLE, IDS))
    with pytest.raises(jax.errors.JaxRuntimeError, match="another size"):
        legacy("count_f32", b"\0")(TABLE, IDS).block_until_ready()


def test_a_careless_scatter_gets_its_three_kinds(simulated):
    report = expect("input-modified wrong-stream host-sync", legacy("package_careless"), TABLE, IDS)
    assert report.targets == ["package_careless"]


def test_a_primitive_that_is_only_for_cuda_calls_the_name_in_its_source(simulated):
    count = Primitive("package_count")
    count.def_abstract_eval(lambda table, ids: table)
    rule = jax.ffi.ffi_lowering("package_count", api_version=2, backend_config=SIZES)
    mlir.register_lowering(count, rule, platform="cuda")
    np.testing.assert_array_equal(jax.jit(count.bind)(TABLE, IDS), counted(TABLE, IDS))
    expect("", count.bind, TABLE, IDS, reference=counted)


def test_a_name_that_python_registers_for_cuda_leads_to_its_symbol(simulated, library):
    capsule = jax.ffi.pycapsule(library.count_f32)
    jax.ffi.register_ffi_target("named_in_python", capsule, platform="CUDA", api_version=0)
    np.testing.assert_array_equal(legacy("named_in_python")(TABLE, IDS), counted(TABLE, IDS))


def test_a_name_follows_its_source_when_that_is_registered_again(tmp_path):
    for chosen in "12":
        handlers = (
            f"void set{n}(cudaStream_t s, void** b, const char*, size_t) "
            f"{{ cudaMemsetAsync(b[1], {n}, 1, s); }}\n"
            for n in "12"
        )
        table = (
            f'struct {{ const char* name; void* code; }} all[] = {{{{"set", (void*)set{chosen}}}}};'
        )
        (tmp_path / "set.cu").write_text("".join(handlers) + table)
        ferrule.cudasim.register(tmp_path / "set.cu")
        assert legacy("set")(np.int8(0)) == int(chosen)


def setter(name, value, storage=""):
    body = f"cudaMemsetAsync(b[1], {value}, 1, s);"
    return f"{storage} void {name}(cudaStream_t s, void** b, const char*, size_t) {{ {body} }}\n"


def test_names_are_paired_as_the_preprocessor_leaves_them(tmp_path):
    (tmp_path / "pairs.cu").write_text(
        setter("outdated", 1)
        + setter("current", 2)
        + """#define ENTRY(f) {"made_" #f, (void*)f}
        struct { const char* name; void* code; } all[] = {
          // {"dropped", (void*)outdated},
          ENTRY(current)};"""
    )
    ferrule.cudasim.register(tmp_path / "pairs.cu")
    assert legacy("made_current")(np.int8(0)) == 2
    with pytest.raises(jax.errors.JaxRuntimeError, match="dropped"):
        legacy("dropped")(np.int8(0))


def test_two_packages_may_give_their_handlers_one_symbol(tmp_path):
    for n in (1, 2):
        table = f'struct {{ const char* name; void* code; }} all{{"package{n}", (void*)forward}};'
        (tmp_path / f"{n}.cu").write_text(setter("forward", n) + table)
        ferrule.cudasim.register(tmp_path / f"{n}.cu")
        assert legacy(f"package{n}")(np.int8(0)) == n
    assert legacy("package1")(np.int8(0)) == 1


def test_two_files_may_each_have_a_helper_that_looks_like_a_handler(tmp_path):
    (tmp_path / "a.cu").write_text(setter("helper", 1, "static"))
    (tmp_path / "b.cu").write_text(setter("helper", 2, "static") + setter("entry", 3))
    assert ferrule.cudasim.register(tmp_path / "a.cu", tmp_path / "b.cu") == ("entry",)
    assert legacy("entry")(np.int8(0)) == 3


def test_a_typed_handler_without_a_symbol_is_called_by_its_name_in_a_module(tmp_path):
    (tmp_path / "typed.cu").write_text("""
        #include "xla/ffi/api/ffi.h"
        namespace ffi = xla::ffi;
        namespace {
        ffi::Error Fill(cudaStream_t stream, ffi::ResultBuffer<ffi::S8> y) {
          cudaMemsetAsync(y->typed_data(), 7, 1, stream);
          return ffi::Error::Success();
        }
        XLA_FFI_DEFINE_HANDLER(kFill, Fill, ffi::Ffi::Bind()
            .Ctx<ffi::PlatformStream<cudaStream_t>>().Ret<ffi::Buffer<ffi::S8>>());
        struct Module {
          template <class F> void def(const char*, F) {}
          void unrelated(cudaStream_t, void**, const char*, size_t) {}
        };
        }
        void bind(Module m) { m.def("package_fill", [] { return (void*)kFill; }); }""")
    assert ferrule.cudasim.register(tmp_path / "typed.cu") == ("kFill",)
    assert jax.ffi.ffi_call("package_fill", np.int8(0))() == 7
