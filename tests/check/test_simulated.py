"""`ferrule.check` on CUDA handlers that run on the simulator."""

from pathlib import Path

import numpy as np
import pytest

from check.more_cases import IDS, TABLE, X, op, spec
from check.verdicts import expect
from faults import cuda_cases
from ferrule import cudasim

STORIES = Path(__file__).with_name("stories.cu")


@pytest.fixture(scope="module", autouse=True)
def _registered():
    cudasim.register(Path(cuda_cases.__file__).with_name("handlers.cu"))
    cudasim.register(STORIES)


@pytest.mark.parametrize("case", cuda_cases.CASES, ids=lambda case: case.name)
def test_each_handler_gets_its_kind_and_no_other(case):
    report = expect(case.fault or "", case.fn, *case.args, reference=case.reference)
    assert report.targets == [case.target]
    # A write that never happens has no line.
    if case.fault not in (None, "output-unwritten"):
        assert "handlers.cu:" in report.findings[0].message


@pytest.mark.parametrize(
    "target, results, args, reference, expected",
    [
        (
            "Moments",
            (spec(), spec()),
            [X],
            lambda x: (x.sum(), x @ x),
            {"wrong-stream": ["moments: memset", "moments: memcpy"]},
        ),
        ("FourthPower", None, [X], lambda x: x**4, {"wrong-stream": ["plan"]}),
        (
            "CountInto",
            None,
            [TABLE, IDS],
            lambda table, ids: table + np.bincount(ids),
            {
                "input-modified": ["scatter: add"],
                "wrong-stream": ["scatter: launch"],
                "host-sync": ["scatter: sync"],
            },
        ),
        ("Accumulated", None, [X], lambda x: x, {"output-read": ["accumulate"]}),
    ],
    ids=["default-stream zeroing", "plan keeps its stream", "scatter into input", "no zeroing"],
)
def test_a_story_is_named_with_its_lines_and_its_fix_passes(
    target, results, args, reference, expected
):
    lines = {
        line.partition("// ")[2]: n for n, line in enumerate(STORIES.read_text().split("\n"), 1)
    }
    report = expect(" ".join(expected), op(target, results, {"fixed": False}), *args)
    for finding in report.findings:
        for marker in expected[finding.kind]:
            assert f"stories.cu:{lines[marker]}," in finding.message
    expect("", op(target, results, {"fixed": True}), *args, reference=reference)
