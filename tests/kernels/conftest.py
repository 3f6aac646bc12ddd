from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def ops(load):
    return load(Path(__file__).with_name("ops.cc"))


@pytest.fixture(scope="module")
def examples(load):
    return load(Path(__file__).parents[2] / "examples" / "ops.cc")
