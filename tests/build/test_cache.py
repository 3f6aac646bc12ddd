"""The cache gives what a fresh build would, and builds only when it must."""

import os
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import filelock
import pytest

from compilers import answer_of, archive, exporting
from ferrule import CompileError
from ferrule._build import cache, jobs, toolchain
from ferrule._build.options import BuildOptions


def build(expression="1", text="", **options):
    job = jobs.Job(f"{text}\n{exporting(expression)}", "test", BuildOptions.create(**options))
    return jobs.build_library(job).path


def value(*arguments, **options):
    return answer_of(build(*arguments, **options))


def define(path, number):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#define V {number}\n")


def test_the_same_job_is_built_once(wrapper):
    builds = wrapper()
    assert build() == build()
    assert len(builds()) == 1


def test_text_defines_and_flags_are_in_the_key():
    assert [value("1"), value("2")] == [1, 2]
    assert [value("V", defines={"V": v}) for v in (3, 4)] == [3, 4]
    assert [value("V", cxx_flags=[f"-DV={v}"]) for v in (5, 6)] == [5, 6]


@pytest.mark.parametrize("compiler", ["g++", "clang++", "ccache g++"])
def test_an_edited_or_shadowed_system_header_is_seen(tmp_path, compiler, use_compiler, monkeypatch):
    use_compiler(compiler)
    monkeypatch.setenv("CCACHE_DIR", str(tmp_path / "ccache"))
    first, second = tmp_path / "not yet", tmp_path / "sys tem"
    flags = ["-isystem", first, "-isystem", second]
    for number, folder in enumerate([second, second, first]):
        define(folder / "lib/v.h", number)
        # An editor or an archive may keep the size and the time of modification.
        os.utime(folder / "lib/v.h", (0, 0))
        assert value("V", "#include <lib/v.h>", cxx_flags=flags) == number


def test_a_new_header_beside_its_includer_is_seen(tmp_path):
    define(tmp_path / "inc/v.h", 1)
    (tmp_path / "inc/lib").mkdir()
    (tmp_path / "inc/lib/a.h").write_text('#include "v.h"')
    assert value("V", "#include <lib/a.h>", include_dirs=[tmp_path / "inc"]) == 1
    define(tmp_path / "inc/lib/v.h", 2)
    assert value("V", "#include <lib/a.h>", include_dirs=[tmp_path / "inc"]) == 2


def test_a_header_that_was_only_tested_for_is_seen(tmp_path):
    text = "#if __has_include(<v.h>)\n#define V 2\n#else\n#define V 1\n#endif"
    assert value("V", text, include_dirs=[tmp_path]) == 1
    (tmp_path / "v.h").touch()
    assert value("V", text, include_dirs=[tmp_path]) == 2


@pytest.mark.parametrize("variable", ["CPATH", "CPLUS_INCLUDE_PATH"])
def test_include_paths_from_the_environment_are_in_the_key(tmp_path, monkeypatch, variable):
    monkeypatch.setenv(variable, "relative")
    for number in (1, 2):
        define(tmp_path / f"{number}/relative/v.h", number)
        monkeypatch.chdir(tmp_path / str(number))
        assert value("V", "#include <v.h>") == number


def test_a_header_edited_during_the_build_is_not_recorded_as_built(tmp_path, wrapper):
    define(tmp_path / "v.h", 1)
    wrapper(after=f"echo '#define V 2' > '{tmp_path}/v.h'")
    assert value("V", "#include <v.h>", include_dirs=[tmp_path]) == 2


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_a_changed_or_shadowed_static_library_is_seen(tmp_path, compiler, use_compiler):
    use_compiler(compiler)
    folders = [tmp_path / "first", tmp_path / "second (2)"]
    for number, folder in enumerate([folders[1], folders[1], folders[0]]):
        archive(folder, number)
        assert value("v()", "int v();", libraries=["v"], library_dirs=folders) == number


def test_a_shared_library_is_found_when_the_op_is_loaded(tmp_path):
    archive(tmp_path / "a,b", 7)
    subprocess.run(["c++", "-shared", "v.o", "-o", "libw.so"], cwd=tmp_path / "a,b", check=True)
    assert value("v()", "int v();", libraries=["w"], library_dirs=[tmp_path / "a,b"]) == 7


def test_a_changed_compiler_builds_again(wrapper):
    for number in (1, 2):
        wrapper(before=f'set -- "$@" -DV={number}')
        assert value("V") == number


def test_the_compiler_behind_a_launcher_is_in_the_key(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("CXX", "env my-c++")
    for number in (1, 2):
        (tmp_path / "my-c++").write_text(f'#!/bin/sh\nexec c++ -DV={number} "$@"')
        (tmp_path / "my-c++").chmod(0o700)
        assert value("V") == number


def test_each_cpu_that_shares_a_home_folder_has_its_own_build(wrapper, monkeypatch):
    builds = wrapper()
    for features in ("avx2", "avx512f", "avx2", "avx512f"):
        monkeypatch.setattr(toolchain, "cpu_identity", lambda features=features: features)
        build()
    assert len(builds()) == 2


@pytest.mark.parametrize("victim", ["test-*.so", "manifest"])
@pytest.mark.parametrize(
    "damage", [lambda data: data[: len(data) // 2], lambda data: data[:-9] + b"?" + data[-8:], None]
)
def test_a_damaged_entry_is_built_again(victim, damage):
    library = build("5")
    original = library.read_bytes()
    (path,) = library.parent.glob(victim)
    if damage:
        path.write_bytes(damage(path.read_bytes()))
    else:
        path.unlink()
    assert build("5").read_bytes() == original
    assert value("5") == 5


def test_threads_that_want_one_library_share_its_build(wrapper):
    builds = wrapper()
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(value, ["3"] * 4)) == {3}
    assert len(builds()) == 1


def test_only_the_owner_can_use_the_cache_whatever_the_umask(folder):
    before = os.umask(0)
    try:
        build()
    finally:
        os.umask(before)
    assert {path.stat().st_mode & 0o077 for path in (folder, *folder.rglob("*"))} == {0}


@pytest.mark.parametrize("mode", [0o777, 0o1777, 0o770])
def test_a_folder_that_others_can_write_to_is_refused(folder, mode):
    build()
    folder.chmod(mode)
    with pytest.raises(CompileError, match=r"written to by others.*chmod go-w"):
        build()


def test_another_users_folder_is_refused(monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    with pytest.raises(CompileError, match="belongs to another user"):
        build()


def test_a_cache_that_cannot_be_made_names_the_variable(folder):
    folder.write_text("a file")
    with pytest.raises(CompileError, match="set FERRULE_CACHE_DIR"):
        build()


def test_clearing_removes_builds_and_nothing_else(folder):
    assert (cache.cache_dir(), cache.cache_size()) == (folder, 0)
    library = build()
    (folder / "notes.txt").write_text("mine")
    assert cache.cache_size() > library.stat().st_size
    cache.clear_cache()
    assert (cache.cache_size(), library.exists()) == (0, False)
    assert (folder / "notes.txt").read_text() == "mine"
    assert value() == 1
    shutil.rmtree(folder)
    assert value() == 1


def test_a_full_cache_drops_the_least_recently_used_but_none_in_use(folder, monkeypatch):
    def fetch(name):
        return cache.fetch(name, name, lambda _: cache.Made(bytes(10_000))).path

    def kept_after_trimming_to(size):
        monkeypatch.setattr(cache, "MAX_BYTES", size)
        (folder / "builds-v1/trimmed").unlink()
        fetch(f"new{size}")
        return [name for name, path in paths.items() if path.exists()]

    paths = {name: fetch(name) for name in ("reused", "locked", "oldest", "old", "recent")}
    for days, path in zip((50, 40, 30, 20, 1), paths.values(), strict=True):
        os.utime(path.with_name("manifest"), (time.time() - days * 86400,) * 2)
    fetch("reused")
    with filelock.FileLock(paths["locked"].with_name("lock")):
        assert kept_after_trimming_to(55_000) == ["reused", "locked", "old", "recent"]
    assert kept_after_trimming_to(0) == ["reused", "recent"]
    assert fetch("oldest").read_bytes() == bytes(10_000)
