"""Finding compilers, and what happens when they fail, hang or are interrupted."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from compilers import answer_of, exporting
from ferrule import CompileError
from ferrule._build import jobs, process, toolchain
from ferrule._build.options import BuildOptions
from processes import python_command

JOB = jobs.Job(exporting(42), "sample", BuildOptions())
BUILD = f"""
    import signal
    # A shell's background job inherits an ignored SIGINT.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    from ferrule._build import jobs
    from ferrule._build.options import BuildOptions
    print(jobs.build_library(jobs.Job({JOB.text!r}, "sample", BuildOptions())).path)
"""


def start_build():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(python_command(BUILD), text=True, **pipes)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] in "ZX"
    except (FileNotFoundError, ProcessLookupError):
        return True


@pytest.fixture
def stalled(tmp_path, wrapper):
    """Makes the first build hang in a child of the compiler. Gives a function for its id."""
    file = tmp_path / "child"
    wrapper(after=f"[ -e '{file}' ] || {{ : > out.so; sleep 300 & echo $! > '{file}'; wait; }}")

    def child():
        wait_until(lambda: file.exists() and file.read_text().endswith("\n"))
        return int(file.read_text())

    return child


def test_processes_that_want_one_library_share_its_build(wrapper):
    builds = wrapper(before="sleep 1")
    children = [start_build() for _ in range(3)]
    (path,) = {child.communicate(timeout=240)[0].strip() for child in children}
    assert (answer_of(path), len(builds())) == (42, 1)


def test_ctrl_c_leaves_no_compiler_and_no_broken_entry(stalled, folder):
    python = start_build()
    child = stalled()
    python.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in python.communicate(timeout=120)[1]
    wait_until(lambda: has_ended(child))
    assert not list(folder.rglob("work-*"))
    assert answer_of(jobs.build_library(JOB).path) == 42


def test_a_kill_in_mid_build_leaves_no_broken_entry(stalled, folder):
    python = start_build()
    child = stalled()
    try:
        python.kill()
        python.communicate()
        assert answer_of(jobs.build_library(JOB).path) == 42
    finally:
        os.kill(child, signal.SIGKILL)
    assert not list(folder.rglob("work-*"))


def test_a_compiler_that_hangs_is_announced_and_then_stopped(tmp_path, wrapper, monkeypatch, capfd):
    builds = wrapper(before="exec sleep 300")
    toolchain.host_compiler()
    monkeypatch.setenv("FERRULE_BUILD_TIMEOUT", "1")
    monkeypatch.setattr(process, "ANNOUNCE_AFTER_S", 0.0)
    with pytest.raises(CompileError, match=r"building sample: .*after 1 s.*FERRULE_BUILD_TIMEOUT"):
        jobs.build_library(JOB)
    assert "ferrule: still building sample" in capfd.readouterr().err
    assert all(map(has_ended, builds()))


def test_verbose_shows_the_generated_source_and_the_command(monkeypatch, capfd):
    monkeypatch.setattr(process, "ANNOUNCE_AFTER_S", 1000.0)
    jobs.build_library(JOB)
    assert capfd.readouterr() == ("", "")
    monkeypatch.setenv("FERRULE_VERBOSE", "1")
    jobs.build_library(JOB)
    shown = capfd.readouterr().err
    assert JOB.text in shown
    assert f"$ {toolchain.host_compiler().command[0]} " in shown


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("no-such-c++", "CXX names the compiler 'no-such-c\\+\\+', which was not found"),
        ("true", "does not work as a C\\+\\+20 compiler"),
        ("c++ -Ofast", "-Ofast is refused"),
        ("c++ 'unclosed", "cannot use CXX"),
    ],
)
def test_a_bad_compiler_is_named(monkeypatch, command, cause):
    monkeypatch.setenv("CXX", command)
    with pytest.raises(CompileError, match=cause):
        jobs.build_library(JOB)


def test_no_compiler_and_no_glibc_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.delenv("CXX", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("platform.libc_ver", lambda: ("", ""))
    with pytest.raises(CompileError, match=r"no C\+\+ compiler was found.*set CXX"):
        jobs.build_library(JOB)


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_an_undefined_symbol_is_an_error_of_the_build(compiler, use_compiler):
    use_compiler(compiler)
    with pytest.raises(CompileError, match=r"^f: undefined reference to absent\(\); .*libraries"):
        jobs.build_library(jobs.Job(f"int absent(); {exporting('absent()')}", "f", BuildOptions()))


def test_nvcc_is_looked_for_in_order(tmp_path, monkeypatch):
    places = ["named/nvcc", "path/nvcc", "home/bin/nvcc", "site/nvidia/cu13/bin/nvcc"]
    for place in places:
        (tmp_path / place).parent.mkdir(parents=True)
        (tmp_path / place).touch(0o700)
    monkeypatch.setenv("CUDACXX", str(tmp_path / places[0]))
    monkeypatch.setenv("PATH", str(tmp_path / "path"))
    monkeypatch.setenv("CUDA_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("CUDA_PATH", raising=False)
    monkeypatch.syspath_prepend(tmp_path / "site")
    for place in places:
        assert toolchain.find_nvcc() == (str(tmp_path / place),)
        (tmp_path / place).unlink()
        monkeypatch.delenv("CUDACXX", raising=False)


@pytest.mark.skipif(not toolchain.find_nvcc(), reason="nvcc is not installed")
def test_nvcc_gets_no_path_that_its_shell_would_expand(tmp_path):
    options = BuildOptions.create(include_dirs=[tmp_path / "$HOME"])
    with pytest.raises(CompileError, match="to a shell"):
        jobs.build_library(jobs.Job("", "f", options, "cuda"))
