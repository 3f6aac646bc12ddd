from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def ops(load):
    return load(Path(__file__).with_name("kernels.cc"))


@pytest.fixture(scope="module")
def functions(load, platform):
    return load(Path(__file__).with_name("functions.cu"))
