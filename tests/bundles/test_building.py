"""What the author of a bundle sees."""

import os
import platform
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ferrule
from bundling import PLAIN, build, command, contents, read_manifest
from ferrule._build import toolchain

QUICK = ("--cpu", "baseline", "--no-derivatives")
HEAD = "using namespace ferrule;\n"


@pytest.fixture
def source(tmp_path):
    def write(text, name="ops.cc"):
        (tmp_path / name).write_text(HEAD + text)
        return tmp_path / name

    return write


def test_an_enum_is_built_for_its_default_and_for_names_that_it_has(source, tmp_path):
    path = source("""
    enum Sign { minus = -1, none, plus };
    template <Sign S = plus>
    FERRULE_KERNEL void turn(In<float> x, Out<float> y) { y = int{S} * x; }
    """)
    status, printed = command("build", path, "-o", tmp_path / "out", "--values", "S=minsu", *QUICK)
    assert status == 1 and "S of turn takes minus, none, plus, got 'minsu'" in printed
    build(path, tmp_path / "out", "--values", "S=minus", *QUICK)
    turn = ferrule.load(tmp_path / "out").turn
    assert (turn(2.0), turn(2.0, S="minus")) == (2, -2)
    with pytest.raises(ValueError, match="S=none was not built"):
        turn(2.0, S="none")


def test_progress_counts_builds_and_names_what_is_skipped(built):
    assert re.search(r"^\[(\d+)/\1\] .* for baseline$", built[1], re.MULTILINE)
    assert re.search(r"skipped shift<float32,4,True>: .*ops.cc:\d+", built[1])


@pytest.mark.skipif(platform.machine() != "x86_64", reason="other CPUs have one level")
def test_the_widest_build_that_the_cpu_has_is_chosen(source, tmp_path, monkeypatch):
    text = """
    FERRULE_KERNEL void width(Out<int32_t> bits) {
    #if defined(__AVX512VL__)
      bits = 512;
    #elif defined(__AVX2__)
      bits = 256;
    #else
      bits = 128;
    #endif
    }
    """
    build(source(text), tmp_path / "out")
    features = Path("/proc/cpuinfo").read_text().split()
    widest = 512 if "avx512vl" in features else 256 if "avx2" in features else 128
    for limit, bits in (("", 512), ("x86-64-v3", 256), ("baseline", 128)):
        monkeypatch.setenv("FERRULE_CPU", limit)
        assert ferrule.load(tmp_path / "out").width() == min(bits, widest)


def test_tuned_builds_agree_with_numpy_however_the_batch_broadcasts(source, tmp_path):
    text = """
    FERRULE_KERNEL void dot(In<float, "d"> a, In<float, "d"> b, Out<float> y) {
      y = 0;
      for (int64_t i = 0; i < a.size(); ++i) y += a(i) * b(i);
    }
    """
    build(source(text), tmp_path / "out", *QUICK, "--values", "d=3")
    dot, rng = ferrule.load(tmp_path / "out").dot, np.random.default_rng(0)
    for d in (3, 4):
        for batches in (((60_000,), ()), ((), (60_000,)), ((300, 1), (200,)), ((2,), (2,))):
            a, b = (rng.random((*batch, d), np.float32) for batch in batches)
            np.testing.assert_allclose(dot(a, b), (a * b).sum(-1), rtol=1e-5)


def test_the_authors_libraries_travel_with_the_bundle(source, tmp_path):
    libraries = tmp_path / "lib"
    libraries.mkdir()
    for name, text, more in (
        ("inner", "int inner() { return 40; }", []),
        ("outer", "int inner(); int outer() { return inner() + 2; }", ["-L.", "-linner"]),
    ):
        compile_ = ["c++", "-xc++", "-", "-shared", "-fPIC", "-o", f"lib{name}.so", *more]
        subprocess.run(compile_, input=text, text=True, cwd=libraries, check=True)
    text = "int outer(); FERRULE_FUNCTION void answer(Out<int32_t> y) { y = outer(); }"
    build(source(text), tmp_path / "out", *QUICK, "-l", libraries / "libouter.so")
    shutil.rmtree(libraries)
    assert ferrule.load((tmp_path / "out").rename(tmp_path / "moved")).answer() == 42
    assert not any(bytes(libraries) in data for data in contents(tmp_path / "moved").values())


def test_a_bundle_does_not_run_another_bundles_library_of_the_same_name(source, tmp_path):
    text = "int edition(); FERRULE_FUNCTION void answer(Out<int32_t> y) { y = edition(); }"
    for number in (1, 2):
        compile_ = ["c++", "-xc++", "-", "-shared", "-fPIC", "-o", "libedition.so"]
        definition = f"int edition() {{ return {number}; }}"
        subprocess.run(compile_, input=definition, text=True, cwd=tmp_path, check=True)
        build(source(text), tmp_path / f"out{number}", *QUICK, "-l", tmp_path / "libedition.so")
    first, second = (ferrule.load(tmp_path / f"out{number}").answer for number in (1, 2))
    assert first() == 1
    with pytest.raises(ferrule.CompileError, match=r"it needs \S+/out2/\S+, but .*/out1/"):
        second()


def test_a_kernel_that_cannot_be_differentiated_ships_without_derivatives(source, tmp_path):
    text = "#include <math.h>\n"
    text += "template <class T> FERRULE_KERNEL void f(In<T> x, Out<T> y) { y = j0(x); }"
    printed = build(source(text), tmp_path / "out", "--cpu=baseline", "--types=float32", "-q")
    assert "skipped f<float32> vjp" in printed
    op = ferrule.load(tmp_path / "out").f
    assert op(0.0) == 1
    with pytest.raises(TypeError, match="f: the gradient of f<float32> was not built"):
        jax.grad(op)(2.0)


def test_a_failed_build_leaves_the_old_bundle_whole(source, copy):
    before = contents(copy)
    text = """
    FERRULE_INLINE float half_of(const float* x) { return *x / 2; }
    template <class T> FERRULE_KERNEL void f(In<T> x, Out<T> y) { y = half_of(&x); }
    """
    status, printed = command("build", source(text), "-o", copy, *QUICK)
    assert status == 1 and "ops.cc:4" in printed and "f<float64> for baseline does not" in printed
    assert contents(copy) == before


def test_a_full_disk_leaves_the_old_bundle_whole(source, copy, monkeypatch):
    def refuse(descriptor):
        raise OSError("No space left on device")

    before = contents(copy)
    monkeypatch.setattr(os, "fsync", refuse)
    status, printed = command("build", source(PLAIN), "-o", copy, *QUICK, "-DFACTOR=2")
    assert status == 1 and "No space" in printed
    assert contents(copy) == before


def test_a_new_bundle_replaces_the_old_and_spares_other_files(source, copy):
    (copy / "__init__.py").write_text("mine")
    for factor in (2, 3):
        build(source(PLAIN), copy, *QUICK, f"-DFACTOR={factor}")
        assert ferrule.load(copy).twice(1.0) == factor
    assert len(contents(copy)) == 3 and (copy / "__init__.py").read_text() == "mine"


def test_an_interrupt_stops_the_compilers_and_leaves_the_old_bundle(source, copy, tmp_path):
    before, started = contents(copy), tmp_path / "started"
    compiler = tmp_path / "slow-c++"
    compiler.write_text(
        f'#!/bin/sh\ncase "$*" in *-shared*) echo $$ > "{started}.new"; '
        f'mv "{started}.new" "{started}"; exec sleep 200;; esac\nexec c++ "$@"\n'
    )
    compiler.chmod(0o755)
    function = source(PLAIN.replace("KERNEL", "FUNCTION"))  # Those are the host compiler's.
    words = [sys.executable, "-m", "ferrule", "build", function, "-DFACTOR=2", "-o", copy]
    env = {**os.environ, "CXX": str(compiler)}
    with subprocess.Popen([*words, *QUICK], env=env, stderr=subprocess.PIPE, text=True) as child:
        try:
            deadline = time.monotonic() + 120
            while not started.exists() and child.poll() is None and time.monotonic() < deadline:
                time.sleep(0.05)
            child.send_signal(signal.SIGTERM)
            printed = child.communicate(timeout=60)[1]
        finally:
            child.kill()
    assert child.returncode == 130 and printed.endswith("ferrule: interrupted\n")
    with pytest.raises(ProcessLookupError):
        os.kill(int(started.read_text()), 0)
    assert contents(copy) == before


def test_a_folder_that_is_not_a_bundle_is_left_alone(source, tmp_path):
    path = source(PLAIN)
    for output, message in ((tmp_path, "is not a bundle, and holds"), (path, "is not a folder")):
        status, printed = command("build", path, "-o", output)
        assert status == 1 and message in printed
    assert contents(tmp_path) == {Path("ops.cc"): (HEAD + PLAIN).encode()}


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--types=float", "--types takes bool, int8"),
        ("--types=U=int8", "no op has the type parameter U; there is I, T"),
        ("--values=Bits=many", "Bits of shift must be int32, got 'many'"),
        ("--values=3", "--values needs a name"),
        ("--cuda=hopper", "--cuda takes architectures such as sm_80"),
        ("--cpu=native", "--cpu takes baseline"),
        ("--cxx-flag=-march=native", "would keep the bundle from running on older CPUs"),
    ],
)
def test_a_bad_option_is_explained(tmp_path, option, message):
    ops = Path(__file__).with_name("ops.cc")
    status, printed = command("build", ops, "-o", tmp_path / "out", *QUICK, option)
    assert status == 1 and message in printed
    assert not (tmp_path / "out").exists()


@pytest.mark.skipif(not toolchain.find_nvcc(), reason="nvcc is not installed")
def test_cuda_code_is_built_for_each_architecture(source, tmp_path):
    build(source(PLAIN), tmp_path / "out", *QUICK, "-DFACTOR=2", "--cuda=sm_80,90")
    manifest = read_manifest(tmp_path / "out")
    [file] = (b["file"] for b in manifest["ops"][0]["builds"] if b["target"] == "cuda")
    code = (tmp_path / "out" / manifest["folder"] / file).read_bytes()
    assert b"sm_80" in code and b"sm_90" in code and b"$ORIGIN" in code
    exported = ferrule.export(jax.jit(ferrule.load(tmp_path / "out").twice), platforms=["cuda"])
    assert "@ferrule_recordable" in exported(jnp.ones(3)).mlir_module()
    # Nothing stages a scalar that the batch shares there.
    [strides] = (b["strides"] for b in manifest["ops"][0]["builds"] if b["target"] == "cuda")
    assert set(strides) == {"A"}
