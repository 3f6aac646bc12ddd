"""One bundle that most tests share."""

import shutil
from pathlib import Path

import pytest

from bundling import build


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """The bundle's folder, and what the command printed."""
    folder = tmp_path_factory.mktemp("built") / "ops"
    options = ("--types", "float32", "--types", "I=int32,float32", "--values", "Left=false")
    return folder, build(Path(__file__).with_name("ops.cc"), folder, "--cpu=baseline", *options)


@pytest.fixture
def copy(built, tmp_path):
    return shutil.copytree(built[0], tmp_path / "a copy")
