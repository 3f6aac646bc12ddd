"""Gives each test of builds an empty cache, and a compiler whose runs it can see."""

import pytest

from compilers import use_compiler

__all__ = ["use_compiler"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The cache's folder."""
    monkeypatch.setenv("FERRULE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def wrapper(tmp_path, monkeypatch):
    """Sets CXX to a script that runs the shell lines `before` and `after` around each build."""

    def install(before=":", after=":"):
        script = tmp_path / "wrapper"
        script.write_text(
            f"""#!/bin/sh
            case "$*" in *-shared*) ;; *) exec c++ "$@";; esac
            echo $$ >> '{tmp_path}/builds'
            {before}
            c++ "$@" || exit
            {after}
            """
        )
        script.chmod(0o700)
        monkeypatch.setenv("CXX", str(script))
        (tmp_path / "builds").touch()
        return lambda: [int(pid) for pid in (tmp_path / "builds").read_text().split()]

    return install
