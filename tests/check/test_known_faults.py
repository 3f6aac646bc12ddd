"""`ferrule.check` on the handlers of tests/faults."""

import numpy as np
import pytest

import ferrule
from faults.cases import CASES, LIBRARY
from faults.reference import EFFECTS, REFERENCES


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_each_handler_gets_its_kind_and_no_other_and_never_runs_here(case):
    before = [np.array(arg) for arg in case.args]
    report = ferrule.check(case.fn, *case.args, reference=REFERENCES[case.name])
    assert [finding.kind for finding in report.findings] == [case.fault] * bool(case.fault), report
    assert report.unchecked == []
    assert report.ok == (case.fault is None)
    for arg, value in zip(case.args, before, strict=True):
        np.testing.assert_array_equal(arg, value)
    assert [LIBRARY[counter]() for counter, _ in EFFECTS.values()] == [0, 0]
