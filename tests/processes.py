"""Runs Python in a process of its own, under limits of time and memory."""

import os
import subprocess
import sys
import textwrap

# Set in the child itself: `preexec_fn` is not safe in a parent with threads.
_LIMITS = """\
import os as _os, resource as _resource
_resource.setrlimit(_resource.RLIMIT_DATA, ({memory}, {memory}))
_resource.setrlimit(_resource.RLIMIT_CORE, (0, 0))
if {one_core}:
    _os.sched_setaffinity(0, [min(_os.sched_getaffinity(0))])
"""


def python_command(code, *, one_core=False, memory=16 << 30):
    limits = _LIMITS.format(memory=memory, one_core=one_core)
    return [sys.executable, "-c", limits + textwrap.dedent(code)]


def run_python(code, *args, env=None, timeout=240, check=True, cwd=None, **limits):
    """Runs `code` with `args` in `sys.argv[1:]` and `env` added to the environment."""
    done = subprocess.run(
        [*python_command(code, **limits), *map(str, args)],
        env={**os.environ, **{name: str(value) for name, value in (env or {}).items()}},
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert not check or done.returncode == 0, f"exit {done.returncode}\n{done.stdout}{done.stderr}"
    return done
