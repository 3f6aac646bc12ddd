"""Source as people save it, and a `Source` that outlives its files."""

import os
import pickle
import re

import pytest

from compilers import answer_of, archive, exporting
from ferrule import CompileError
from ferrule._build import jobs, toolchain
from ferrule._build.options import BuildOptions
from ferrule._source import read_file, read_text
from processes import run_python

NONE = BuildOptions.create()
OP = "FERRULE_KERNEL void f(ferrule::Out<float> y) {}\n"
needs_nvcc = pytest.mark.skipif(not toolchain.find_nvcc(), reason="nvcc is not installed")


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder / next(iter(files))


def value_in(source, expression, **arguments):
    job = source.job(epilogue=exporting(expression), label="test", **arguments)
    return answer_of(jobs.build_library(job).path)


@pytest.fixture(scope="module")
def shared_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("saved")


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
)
def test_any_encoding_and_line_end_reads_the_same(shared_folder, encoding, line_end):
    files = {"ops.cc": '#include "op.h"\n', "op.h": f"#define A \\\n 1\n/// Café, 5 €.\n{OP}"}
    for name, text in files.items():
        (shared_folder / name).write_bytes(text.replace("\n", line_end).encode(encoding))
    (op,) = read_file(shared_folder / "ops.cc", NONE).signatures
    assert (op.doc, op.file, op.line) == ("Café, 5 €.", str(shared_folder / "op.h"), 4)


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_odd_characters_in_paths_stay_text(tmp_path, compiler, use_compiler, monkeypatch):
    use_compiler(compiler)
    folder = tmp_path / 'mes données $(touch x) `a`, "b" #1 c:\\d\'s'
    monkeypatch.setenv("FERRULE_CACHE_DIR", str(folder / "cache"))
    main = write(folder, {"é f.CPP": f"#include <v.h>\n{OP}", "in c/v.h": "int v = 3;"})
    source = read_file(main, BuildOptions.create([folder / "in c"], library_dirs=[folder]))
    assert source.signatures[0].file == str(main)
    assert value_in(source, "v") == 3


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("missing.cc", None, "cannot read the file: No such file"),
        (".", None, "it is a folder"),
        ("ops.py", b"", "got the extension '.py'"),
        ("ops.cc", b"\x7fELF\x02\x01\x01\0", ":1: expected text, got a NUL"),
        ("ops.cc", b"\xff\xfea\0b", "looks like utf-16"),
        ("int x;\nint y;", None, "use load_inline"),
    ],
)
def test_what_is_not_a_source_file_is_refused(tmp_path, name, content, cause):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(CompileError, match=cause):
        read_file(tmp_path / name, NONE)


def test_a_pipe_is_refused_without_waiting_for_a_writer(tmp_path):
    os.mkfifo(tmp_path / "ops.cc")
    with pytest.raises(CompileError, match="expected a source file"):
        read_file(tmp_path / "ops.cc", NONE)


def test_a_pickled_source_builds_what_was_read_after_its_files_are_gone(tmp_path):
    files = {
        "src/ops.cc": f"""
            #include "../common/a.h"
            #include <b.h>
            #include "{tmp_path}/far/c.h"
            #define COMPUTED "d.h"
            #include COMPUTED
            #ifdef LATER
            #include "e.h"
            #endif
            #include "link/a.h"
            {OP} template <class T> void bad() {{ T::missing(); }}""",
        "common/a.h": "#pragma once\nint a = 1;",
        "include/b.h": "#include_next <b.h>",
        "next/b.h": "int b = 20;",
        "far/c.h": "int c = 300;",
        "src/d.h": "int d = 4000;",
        "src/e.h": "int e = 50000;",
        "forced.h": "int g = 600000;",
    }
    main = write(tmp_path, files)
    (tmp_path / "src/link").symlink_to(tmp_path / "common")
    options = BuildOptions.create(
        [tmp_path / "include", tmp_path / "next"], cxx_flags=["-include", tmp_path / "forced.h"]
    )
    source = pickle.loads(pickle.dumps(read_file(main, options)))
    for name in files:
        (tmp_path / name).unlink()
    assert value_in(source, "a + b + c + d + e + g", flags=["-DLATER"]) == 654321
    with pytest.raises(CompileError, match=f"(?s)^{re.escape(str(main))}:12: error.*T::missing"):
        value_in(source, "(bad<int>(), 0)")


def test_a_header_that_cannot_be_copied_must_not_change(tmp_path):
    header = write(tmp_path, {"v.h": "int v = 1;"})
    options = BuildOptions.create(defines={"HEADER": f'"{header}"'})
    source = read_text(f"#include HEADER\n{OP}", options)
    header.write_text("int v = 2;")
    with pytest.raises(CompileError, match="changed since <inline> was loaded"):
        value_in(source, "v")


def test_loading_again_sees_an_edited_or_shadowed_header(tmp_path):
    main = write(tmp_path, {"ops.cc": f'#include "v.h"\n{OP}', "include/v.h": "int v = 1;"})
    options = BuildOptions.create([tmp_path / "include"])
    sources = [read_file(main, options)]
    for change in ({"include/v.h": "int v = 2;"}, {"v.h": "int v = 3;"}):
        write(tmp_path, change)
        sources.append(read_file(main, options))
    assert [value_in(source, "v") for source in sources] == [1, 2, 3]
    assert len({source.digest for source in sources}) == 3


def test_the_digest_follows_options_but_not_places_or_compilers(tmp_path, use_compiler):
    def digest(folder, **options):
        main = write(tmp_path / folder, {f"{folder}.cc": f"#include <v.h>\n{OP}", "inc/v.h": ""})
        return read_file(main, BuildOptions.create([main.parent / "inc"], **options)).digest

    first = digest("a")
    others = [{"defines": ["A=1"]}, {"cxx_flags": ["-O1"]}, {"libraries": ["m"]}]
    assert len({first, *(digest("a", **options) for options in others)}) == 4
    use_compiler("clang++")
    assert digest("b") == first


def test_the_digest_follows_a_static_library(tmp_path):
    digests = set()
    for number in (1, 2):
        archive(tmp_path, number)
        options = BuildOptions.create(libraries=["v"], library_dirs=[tmp_path])
        digests.add(read_text(OP, options).digest)
    assert len(digests) == 2


def test_defines_choose_ops_and_do_not_disturb_ferrules_headers():
    text = "#if N > 1\nFERRULE_KERNEL void f(ferrule::Out<T, DIMS> y) { y(0, 0) = N; }\n#endif"
    source = read_text(text, BuildOptions.create(defines={"N": 2, "T": "double", "DIMS": '"a,b"'}))
    (result,) = source.signatures[0].params
    assert (result.element, result.dims) == ("float64", ("a", "b"))
    assert "y(0, 0) = 2;" in source.expanded
    assert "namespace" not in source.expanded


def test_ops_in_a_system_header_are_found(tmp_path):
    write(tmp_path, {"ops.h": OP})
    source = read_text("#include <ops.h>", BuildOptions.create(cxx_flags=["-isystem", tmp_path]))
    assert [op.name for op in source.signatures] == ["f"]


def test_inline_source_includes_from_the_current_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, {"v.h": "using real = double;"}).parent)
    text = '#include "v.h"\n/// Doc.\nFERRULE_KERNEL void f(ferrule::Out<real> y) {}'
    (op,) = read_text(text, NONE).signatures
    assert (op.file, op.doc, op.params[0].element) == ("<inline>", "Doc.", "float64")


def test_warnings_name_the_users_line_and_come_from_the_cache_too():
    source = read_text(f"{OP}int g(float x) {{ return x; }}", NONE)
    job = source.job(label="test", flags=["-Wfloat-conversion"])
    first, second = jobs.build_library(job), jobs.build_library(job)
    assert re.search(r"(?m)^<inline>:2:.*-Wfloat-conversion", first.log)
    assert second == first


def test_a_warm_start_runs_no_process(tmp_path):
    text = "const int k = 4; FERRULE_EFFECT void f(int n = k * 2) {}"
    main = write(tmp_path, {"ops.cc": text})
    jobs.build_library(read_file(main, NONE).job(label="f"))
    run_python(
        """
        import sys
        from ferrule._build import jobs
        from ferrule._build.options import BuildOptions
        from ferrule._source import read_file

        def forbid(event, arguments):
            assert event not in ("subprocess.Popen", "os.posix_spawn", "os.fork"), arguments

        sys.addaudithook(forbid)
        source = read_file(sys.argv[1], BuildOptions.create())
        assert source.signatures[0].params[0].default == 8
        assert jobs.build_library(source.job(label="f")).path.is_file()
        """,
        main,
    )


CUDA = """
#include <cuda_runtime.h>
#include <cmath>
namespace lib { struct Plan { cudaStream_t stream; }; }
using namespace lib;
constexpr int kWarp = 32, kBlock = 4 * kWarp;
enum Mode { kFast, kExact };
__global__ void __launch_bounds__(kBlock) fill(float* y) { y[threadIdx.x] = 1; }
#if defined(__CUDACC__) && !defined(__CUDA_ARCH__)
FERRULE_EFFECT void f(int n = kBlock + kExact, double a = M_PI) {
  fill<<<1, kBlock>>>(nullptr);
}
#endif
"""


def assert_is_the_cuda_op(source):
    (op,) = source.signatures
    assert (source.language, op.line) == ("cuda", 10)
    assert [static.default for static in op.statics] == [129, 3.141592653589793]


def test_cuda_source_is_read_where_there_is_no_cuda(tmp_path, monkeypatch):
    monkeypatch.setattr(toolchain, "find_nvcc", lambda: None)
    source = read_file(write(tmp_path, {"ops.cu": CUDA}), BuildOptions.create(libraries=["cufft"]))
    assert_is_the_cuda_op(source)
    with pytest.raises(CompileError, match="needs nvcc"):
        jobs.build_library(source.job(label="f", target="cuda"))


@needs_nvcc
def test_cuda_source_is_read_and_built_by_nvcc(tmp_path):
    main = write(tmp_path, {"é, a/ops.cu": f'{CUDA}#include "v.h"', "é, a/v.h": "int v = PAIR;"})
    source = read_file(main, BuildOptions.create(defines={"PAIR": "(1, 7)"}, libraries=["m"]))
    assert_is_the_cuda_op(source)
    assert value_in(source, "v", target="cuda") == 7


@needs_nvcc
def test_nvcc_reports_errors_in_host_code_at_load():
    with pytest.raises(CompileError, match=r'^<inline>:2: error: identifier "missing"'):
        read_text(f"{OP}int g() {{ return missing; }}", NONE, "cuda")
