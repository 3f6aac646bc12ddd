"""The GPU benchmark is ready to run: its handlers link, and its contenders agree."""

import ctypes

import pytest
from benchmarks import harness
from benchmarks.gpu import rows

from ferrule._build import toolchain


@pytest.mark.skipif(not toolchain.find_nvcc(), reason="nvcc is not installed")
def test_the_hand_written_handlers_link():
    assert hasattr(ctypes.CDLL(str(rows.build_handlers())), "HandRmsNorm")


# Not marked `simulated`, so it runs only with `--platforms simulator`.
@pytest.mark.parametrize("platform", ["simulator"], indirect=True)
def test_the_contenders_agree_on_the_simulator(platform):
    for row in rows.rows(simulated=True):
        assert rows.HAND in row.contenders
        harness._check(row)
