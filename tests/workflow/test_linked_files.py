"""A file with no ops is compiled and linked."""

import pickle
import shutil
import subprocess
from pathlib import Path

import jax
import numpy as np
import pytest

import ferrule
from bundling import command
from ferrule._build import toolchain
from processes import run_python

FILES = {
    "op.cc": """#include <cmath>
        float scaled(float x);
        float twice_scaled(float x) { return 2 * scaled(x); }
        FERRULE_FUNCTION void f(ferrule::In<float> x, ferrule::Out<float> y, float k = M_E / M_E) {
          y = k * twice_scaled(x);
        }
        FERRULE_KERNEL void k(ferrule::In<float> x, ferrule::Out<float> y) { y = scaled(x); }""",
    "lib.cc": """#include "old.h"
        float scaled(float x) { return x * factor() + OFFSET; }""",
    "old.h": '#ifdef __cplusplus\nextern "C"\n#endif\nint factor(void);',
    "old.c": """#include <stdlib.h>
        #include "old.h"
        // FERRULE_FUNCTION ops call this.
        int factor(void) {
          int* restrict new = malloc(sizeof(int));
          const int class = *new = 3 * (sizeof('a') == sizeof(int));
          free(new);
          return class;
        }""",
}
OPTIONS = {"defines": {"OFFSET": 1}, "libraries": ["m"]}


@pytest.fixture
def paths(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    with jax.default_device("cpu"):
        yield [tmp_path / name for name in ("op.cc", "lib.cc", "old.c")]


@pytest.mark.parametrize("has_compiler", [True, False])
def test_ops_call_into_cxx_and_c_files(paths, has_compiler, monkeypatch):
    if not has_compiler:
        monkeypatch.delenv("CXX", raising=False)
        monkeypatch.setenv("PATH", "/nowhere")
    ops = ferrule.load(*paths, **OPTIONS)
    assert (ops.f(2.0), ops.k(2.0), dir(ops)) == (14, 7, ["f", "k"])
    with pytest.raises(ferrule.CompileError, match=r"cannot be differentiated.*scaled"):
        jax.grad(ops.k)(2.0)


@pytest.mark.parametrize(("name", "is_shared"), [("taken", False), ("taken", True), ("step", True)])
def test_a_linked_function_wins_over_its_namesake_in_the_process(tmp_path, name, is_shared):
    for file, value in (("other", 1), ("own", 42)):
        (tmp_path / f"{file}.c").write_text(f"int {name}(void) {{ return {value}; }}")
        build = ["cc", "-shared", "-fPIC", f"{file}.c", "-o", f"lib{file}.so"]
        subprocess.run(build, cwd=tmp_path, check=True)
    (tmp_path / "op.cc").write_text(f"""extern "C" int {name}();
        FERRULE_FUNCTION void f(ferrule::Out<int> y) {{ y = {name}(); }}
        FERRULE_KERNEL void k(ferrule::Out<int> y) {{ y = {name}(); }}""")
    linking = "libraries=['./libown.so']" if is_shared else "'own.c'"
    script = f"""
    import ctypes, os, sys, ferrule
    os.chdir(sys.argv[1])
    {name == "taken"} and ctypes.CDLL("./libother.so", os.RTLD_GLOBAL)
    ops = ferrule.load("op.cc", {linking})
    print(ops.f(), ops.k())
    """
    assert run_python(script, tmp_path).stdout.split() == ["42", "42"]


def test_so_it_does_where_only_its_library_calls_it(tmp_path):
    (tmp_path / "own.c").write_text(
        "int step(void) { return 42; } int run(void) { return step(); }"
    )
    subprocess.run(["cc", "-shared", "-fPIC", "own.c", "-o", "libown.so"], cwd=tmp_path, check=True)
    source = 'extern "C" int run(); FERRULE_FUNCTION void f(ferrule::Out<int> y) { y = run(); }'
    script = f"""
    import sys, ferrule
    print(ferrule.load_inline({source!r}, libraries=[sys.argv[1] + "/libown.so"]).f())
    """
    assert run_python(script, tmp_path).stdout.split() == ["42"]


def test_a_linked_function_may_have_the_name_of_an_intrinsic(tmp_path):
    heads = ["float like(float a, float b)", "float maximum(float a, float b)"]
    heads += ["float powi(float a, int b)", "int smin(int a, int b)"]
    (tmp_path / "names.c").write_text("".join(f"{h} {{ return 10 * a + b; }}" for h in heads))
    (tmp_path / "op.cc").write_text(f"""extern "C" {{ {"; ".join(heads)}; }}
        FERRULE_KERNEL void k(ferrule::In<float> x, ferrule::Out<float, "4"> y) {{
          y[0] = like(x, 3), y[1] = maximum(x, 3), y[2] = powi(x, 3), y[3] = smin(x, 3);
        }}""")
    with jax.default_device("cpu"):
        assert ferrule.load(tmp_path / "op.cc", tmp_path / "names.c").k(2.0).tolist() == [23] * 4


def test_such_a_file_is_part_of_the_identity_and_of_a_pickle(paths):
    old = ferrule.load(*paths, **OPTIONS)
    paths[2].write_text("int factor(void) { return 5; }")
    new = ferrule.load(*paths, **OPTIONS)
    assert jax.jit(lambda x: (old.f(x), new.f(x)))(2.0) == (14, 22)
    for path in paths:
        path.unlink()
    code = "import pickle, sys; print(pickle.loads(bytes.fromhex(sys.argv[1]))(2.0))"
    assert run_python(code, pickle.dumps(old.f).hex()).stdout == "14.0\n"


def test_a_bundle_holds_its_code(paths, tmp_path):
    words = ("-DOFFSET=1", "--cpu", "baseline", "--no-derivatives", "-o", tmp_path / "out")
    status, printed = command("build", *paths, *words)
    assert status == 0, printed
    ops = ferrule.load(tmp_path / "out")
    assert (ops.f(2.0), ops.k(2.0)) == (14, 7)


def test_a_function_on_the_simulator_links_host_code(paths):
    cuda = paths[0].with_suffix(".cu")
    cuda.write_text("""extern "C" int factor();
        __global__ void put(float* y, float value) { *y = value; }
        FERRULE_FUNCTION void f(ferrule::Context& ctx, ferrule::Out<float, "1"> y) {
          put<<<1, 1, 0, ctx.stream()>>>(y.data(), factor());
        }""")
    assert ferrule.load(cuda, paths[2], simulate_cuda=True).f().tolist() == [3]


def test_its_errors_come_at_load_and_some_file_must_have_ops(paths):
    with pytest.raises(ferrule.CompileError, match=r"lib\.cc: declares no ops"):
        ferrule.load(*paths[1:], **OPTIONS)
    paths[2].write_text("int factor(void) {\n  return absent;\n}")
    with pytest.raises(ferrule.CompileError, match=r"old\.c:2: error"):
        ferrule.load(*paths, **OPTIONS)


GAIN = {
    "gain.h": """namespace lib { void set(float); float eval(float); void unfinished(); }
        extern "C" int step(int);""",
    "state.cc": """namespace lib {
        static float gain = 1;
        void set(float value) { gain = value; }
        float get() { return gain; }
        }""",
    "eval.cc": """#include <cassert>
        namespace lib { float get(); float eval(float x) { assert(x >= 0); return x * get(); } }
        extern "C" int step(int by) { return 12 / by; }""",
    "spare.cc": "void absent(); namespace lib { void unfinished() { absent(); } }",
    "set.cc": """#include "gain.h"
        using namespace ferrule;
        template <class T> FERRULE_EFFECT void set(In<T> gain) { lib::set(gain); }
        template <class T> FERRULE_KERNEL void k(In<T> x, Out<T> y) { y = lib::eval(x); }""",
    "use.cc": """#include "gain.h"
        using namespace ferrule;
        FERRULE_FUNCTION void f(In<float> x, Out<float> y) { y = lib::eval(x); }
        FERRULE_KERNEL void divide(In<int> x, Out<int> y) { y = step(x); }
        FERRULE_KERNEL void written(In<float> x, Out<float> y) { asm("nop"); y = lib::eval(x); }""",
}


@pytest.fixture
def gain(tmp_path, monkeypatch):
    for name, text in GAIN.items():
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    with jax.default_device("cpu"):
        yield


def check_one_gain(ops):
    for value in (np.float32(3), np.int32(5)):
        ops.set(value)
        assert [ops.k(2.0), ops.k(2), ops.f(2.0), ops.written(2.0)] == [2 * value] * 4
    assert ops.divide(4) == 3  # The C library has a `step` too.


@pytest.mark.parametrize("way", ["files", "archive", "no compiler", "bundle"])
def test_all_ops_of_a_load_see_one_copy_of_a_linked_variable(gain, way, monkeypatch):
    words = ["set.cc", "use.cc", "state.cc", "eval.cc"]
    if way == "archive":
        parts = ("state", "eval", "spare")
        compiling = ["c++", "-c", "-fPIC", "-fvisibility=hidden", *(f"{p}.cc" for p in parts)]
        subprocess.run(compiling, check=True)
        subprocess.run(["ar", "rc", "libgain.a", *(f"{p}.o" for p in parts)], check=True)
        return check_one_gain(ferrule.load(*words[:2], libraries=["gain"], library_dirs=["."]))
    if way == "no compiler":
        monkeypatch.delenv("CXX", raising=False)
        monkeypatch.setenv("PATH", "/nowhere")
    if way == "bundle":
        options = ("--types=float32,int32", "--cpu=baseline", "--no-derivatives")
        status, printed = command("build", *words, *options, "-o", "out")
        assert status == 0, printed
        words = [shutil.move("out", "moved")]
    return check_one_gain(ferrule.load(*words))


def test_functions_on_the_simulator_share_a_linked_variable(gain):
    Path("ops.cu").write_text("""#include "gain.h"
        FERRULE_EFFECT void set(float gain) { lib::set(gain); }
        __global__ void put(float* y, float value) { *y = value; }
        template <int X> FERRULE_FUNCTION void f(ferrule::Context& c, ferrule::Out<float, "1"> y) {
          put<<<1, 1, 0, c.stream()>>>(y.data(), lib::eval(X));
        }""")
    ops = ferrule.load("ops.cu", "state.cc", "eval.cc", simulate_cuda=True)
    ops.set(gain=3.0)
    assert ops.f(X=2).tolist() == [6]


def test_a_fault_in_linked_code_fails_the_call(gain):
    Path("alone.cc").write_text(GAIN["set.cc"].replace("FERRULE_EFFECT", ""))
    code = """
        import ferrule, jax
        jax.config.update("jax_default_device", "cpu")
        ops = ferrule.load("set.cc", "use.cc", "state.cc", "eval.cc")
        alone = ferrule.load("alone.cc", "state.cc", "eval.cc").k
        for op, x in [*((op, -1.0) for op in (ops.f, ops.written, ops.k, alone)), (ops.divide, 0)]:
            try:
                op(x).block_until_ready()
            except jax.errors.JaxRuntimeError as error:
                print("assert(x >= 0) failed" in str(error), "divides by zero" in str(error))"""
    assert run_python(code).stdout == "True False\n" * 4 + "False True\n"


@pytest.mark.parametrize(
    "header",
    ["inline float g = 1;", "inline float& f() { static float g; return g; }\n#define g f()"],
)
def test_a_variable_of_a_header_that_linked_code_may_change_is_refused(gain, header):
    Path("g.h").write_text(header)
    Path("lib.cc").write_text('#include "g.h"\nvoid put(float v) { g = v; }')
    Path("op.cc").write_text("""#include "g.h"
        void put(float);
        FERRULE_EFFECT void set(float v) { put(v); }
        FERRULE_KERNEL void k(ferrule::Out<float> y) { y = g; }""")
    with pytest.raises(ferrule.CompileError, match=r"g\.h:1: linked code may change g, but the ke"):
        ferrule.load("op.cc", "lib.cc")


def test_a_variable_of_the_ops_that_linked_code_declares_is_refused(gain):
    Path("lib.cc").write_text("extern float g; void put(float v) { g = v; }")
    Path("op.cc").write_text("""float g = 1; void put(float);
        FERRULE_EFFECT void set(float v) { put(v); }
        FERRULE_KERNEL void k(ferrule::Out<float> y) { y = g; }""")
    with pytest.raises(ferrule.CompileError, match=r"op\.cc:1: linked code may change g"):
        ferrule.load("op.cc", "lib.cc")


def test_the_one_copy_outlasts_the_cache_whatever_the_flags(gain, monkeypatch):
    monkeypatch.setenv("FERRULE_CACHE_DIR", "the cache, here")
    # With -g, no two builds are the same.
    ops = ferrule.load("set.cc", "state.cc", "eval.cc", cxx_flags=["-g", "-flto"])
    ops.set(3.0)
    shutil.rmtree("the cache, here")
    assert ops.k(2.0) == 6


@pytest.mark.skipif(not toolchain.find_nvcc(), reason="needs nvcc")
def test_nvcc_links_from_a_folder_with_a_space_and_a_comma(gain, monkeypatch):
    monkeypatch.setenv("FERRULE_CACHE_DIR", "the cache, here")
    Path("ops.cu").write_text("""#include "gain.h"
        FERRULE_EFFECT void set(float gain) { lib::set(gain); }
        template <int X = 2> FERRULE_EFFECT void put() { lib::set(X); }""")
    status, printed = command(
        "build", "ops.cu", "state.cc", "--cuda=sm_80", "--cpu=baseline", "-o", "out"
    )
    assert status == 0, printed
    assert dir(ferrule.load("out")) == ["put", "set"]
