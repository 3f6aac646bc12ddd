"""The kinds of fault in other shapes, and correct handlers that resemble them."""

import ctypes

import jax
import numpy as np
import pytest

import ferrule
from check.more_cases import CASES, IN_PLACE, LIBRARY, X, dead, op, spec
from check.verdicts import expect


@pytest.mark.parametrize("name", CASES)
def test_each_case_gets_exactly_its_kinds(name):
    expect(*CASES[name])


def test_a_printing_handler_without_results_must_be_an_effect(capfd):
    report = expect("effect-dropped", dead(op("Print", ())), X)
    assert "has_side_effect=True" in report.findings[0].message
    expect("", dead(op("Print", (), has_side_effect=True)), X)
    assert capfd.readouterr() == ("", "")


def test_a_crash_is_reported_with_its_last_words_and_later_calls_are_unchecked():
    report = ferrule.check(lambda x: op("Twice")(op("Abort")(x)), X)
    [finding], [unchecked] = report.findings, report.unchecked
    assert (finding.kind, finding.target, unchecked.target) == ("crash", "more.Abort", "more.Twice")
    assert "the plan is missing" in finding.message


def test_a_hang_is_a_finding():
    report = expect("crash", op("Spin"), X, timeout=0.5)
    assert "hangs" in report.findings[0].message


def test_an_error_from_the_handler_is_unchecked():
    report = ferrule.check(op("NeedsSorted"), np.sort(X))
    assert not report.ok and not report.findings
    assert "x must not be negative" in report.unchecked[0].reason


@pytest.mark.parametrize(
    "target, kinds",
    [("FirstResult", "stale-pointer"), ("OpenMpTwice", ""), ("OwnWorker", "")],
)
def test_the_verdict_stands_after_the_handler_has_run_in_this_process(target, kinds):
    first = jax.jit(op(target))(X)
    np.testing.assert_array_equal(first, 2 * X)
    expect(kinds, op(target), X, reference=lambda x: 2 * x)
    np.testing.assert_array_equal(first, 2 * X)


def test_a_library_keeps_the_settings_that_the_caller_gave_it():
    LIBRARY.set_gain(ctypes.c_float(5))
    expect("", op("ApplyGain"), X, reference=lambda x: 5 * x)


def test_a_reference_shows_that_reading_fresh_values_in_place_was_meant():
    def gauss_seidel(x):
        for i in range(1, x.size - 1):
            x[i] = (x[i - 1] + x[i + 1]) / 2
        return x

    expect("", op("SmoothInterior", **IN_PLACE), X, reference=gauss_seidel)


def test_layouts_are_followed():
    matrix = X.reshape(2, 5)
    both = op("Twice", input_layouts=[(1, 0)], output_layouts=(1, 0), vmap_method="broadcast_all")
    expect("", both, matrix, reference=lambda x: 2 * x)
    one = op("Twice", spec(2, 5), input_layouts=[(1, 0)])
    expect("wrong-result", one, matrix, reference=lambda x: 2 * x)
