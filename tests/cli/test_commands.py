"""The commands other than `build`."""

import re
import subprocess
import sys

import jax
import pytest

import ferrule
from bundling import PLAIN, command


def test_no_command_lists_the_commands():
    status, printed = command()
    assert status == 0 and all(name in printed for name in ("build", "cache", "doctor"))


@pytest.mark.parametrize("line", ["repair", "build ops.cc -o out --no-der"])
def test_an_unknown_command_or_a_shortened_option_is_a_usage_error(line):
    with pytest.raises(SystemExit, match="2"):
        command(*line.split())


def test_cache_shows_its_place_and_size_and_clears_only_builds(tmp_path, monkeypatch):
    monkeypatch.setenv("FERRULE_CACHE_DIR", str(tmp_path))
    assert command("cache") == (0, f"place  {tmp_path}\nsize   0 bytes\n")
    ferrule.load_inline(PLAIN, defines=["FACTOR=7"])
    size = sum(path.stat().st_size for path in tmp_path.rglob("*") if path.is_file())
    (tmp_path / "notes.txt").write_text("mine")
    assert command("cache", "place") == (0, f"{tmp_path}\n")
    assert command("cache", "size") == (0, f"{size}\n")
    assert command("cache", "clear")[1].startswith("cleared")
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["notes.txt"]


def test_doctor_reports_versions_and_runs_a_kernel():
    done = subprocess.run(
        [sys.executable, "-m", "ferrule", "doctor"], capture_output=True, text=True, timeout=240
    )
    assert done.returncode == 0, done.stdout + done.stderr
    for line in (f"jax +{jax.__version__}", r"XLA FFI +0\.\d+ in", "kernel on cpu +built and ran"):
        assert re.search(f"^{line}", done.stdout, re.MULTILINE)


def test_doctor_says_what_to_fix(monkeypatch):
    monkeypatch.setenv("CXX", "absent-c++")
    status, printed = command("doctor")
    assert status == 1 and re.search("kernel on cpu +fails", printed)
    assert printed.partition("To fix:")[2].count("correct or unset CXX") == 1
