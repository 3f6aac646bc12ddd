"""A build on a full disk says so, and leaves nothing behind that a later build would trust."""

import shutil
import subprocess

import pytest

from compilers import answer_of, exporting
from ferrule import CompileError
from ferrule._build import jobs
from ferrule._build.options import BuildOptions
from processes import python_command

FULL = "the disk that holds the build cache"
# A mount that only this command sees, and that ends with it.
ON_A_SMALL_DISK = ("unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=4m none "$0" && exec "$@"')
FILL_AND_BUILD = """
    import os, sys
    from pathlib import Path
    from ferrule import CompileError
    from ferrule._build import jobs
    from ferrule._build.options import BuildOptions

    disk, text = Path(sys.argv[1]), sys.argv[2]
    os.environ["FERRULE_CACHE_DIR"] = str(disk / "cache")
    for free in (0, 4, 8, 12, 16, 32, 256, 1500, 4000):
        (disk / "ballast").unlink(missing_ok=True)
        usage = os.statvfs(disk)
        (disk / "ballast").write_bytes(bytes(max(usage.f_bavail * usage.f_frsize - 1024 * free, 0)))
        try:
            jobs.build_library(jobs.Job(text, "test", BuildOptions()))
            print("built")
        except CompileError as error:
            print(error)
"""


def build(text):
    return jobs.build_library(jobs.Job(text, "test", BuildOptions())).path


def test_whichever_step_runs_out_of_room_the_error_says_so(tmp_path):
    trial = [*ON_A_SMALL_DISK, tmp_path, "true"]
    if not shutil.which("unshare") or subprocess.run(trial, capture_output=True).returncode:
        pytest.skip("this machine does not let a test mount a small disk")
    large = 'extern "C" [[gnu::visibility("default")]] const char table[900000] = {1};'
    command = [*ON_A_SMALL_DISK, tmp_path, *python_command(FILL_AND_BUILD), tmp_path, large]
    done = subprocess.run(command, capture_output=True, text=True, timeout=240)
    *failures, last = done.stdout.splitlines() or [done.stderr]
    assert ([FULL in line for line in failures], last) == (8 * [True], "built"), done.stdout


def test_a_compiler_that_cannot_write_is_not_blamed_on_the_source(wrapper, tmp_path):
    (tmp_path / "full").touch()
    wrapper(before=f"[ ! -e '{tmp_path}/full' ] || exec c++ -S -xc++ /dev/null -o /dev/full")
    with pytest.raises(CompileError, match=f"test: {FULL}.*FERRULE_CACHE_DIR") as caught:
        build(exporting("7"))
    assert not caught.value.log  # From a log, callers would conclude that the code was rejected.
    (tmp_path / "full").unlink()
    assert answer_of(build(exporting("7"))) == 7


def test_a_source_that_speaks_of_a_full_disk_gets_its_own_error():
    with pytest.raises(CompileError, match="undeclared"):
        build('int f() { return undeclared("write: No space left on device"); }')
