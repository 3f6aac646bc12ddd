"""The GPU benchmark is ready to run: its handlers link, and its contenders agree."""

import ctypes

import pytest
from benchmarks import harness
from benchmarks.gpu import by_hand, peers, rows
from benchmarks.gpu.cases import CASES

from ferrule._build import toolchain


@pytest.mark.skipif(not toolchain.find_nvcc(), reason="nvcc is not installed")
def test_the_hand_written_handlers_link():
    assert hasattr(ctypes.CDLL(str(by_hand.build().path)), "HandRmsNormVjp")


# Not marked `simulated`, so it runs only with `--platforms simulator`.
@pytest.mark.parametrize("platform", ["simulator"], indirect=True)
@pytest.mark.parametrize("case", rows.TIMED, ids=lambda case: case.name)
def test_the_contenders_agree_on_the_simulator(platform, case):
    row = rows.row(case, rows.REHEARSAL)
    assert {harness.FERRULE, harness.JNP, rows.HAND} <= row.contenders.keys()
    harness._check(row)


@pytest.mark.parametrize("platform", ["simulator"], indirect=True)
def test_a_peers_kernel_meets_the_fastest_form_of_jax_numpy(platform):
    results = [peers.measure(make()) for make in peers.build("spmv", rows.REHEARSAL)]
    assert [list(each.seconds) for each in results] == 2 * [[harness.FERRULE, harness.JNP]]
    assert [line.split(":")[0] for line in peers.summary(results)] == ["Values", "Gradients"]


def timed(name, hand, jnp=2.0):
    row = harness.Row(name, {}, {harness.JNP: 1.0})
    return harness.Result(row, {harness.FERRULE: 1.0, rows.HAND: hand, harness.JNP: jnp})


def test_values_and_gradients_have_a_mean_and_a_target_each():
    results = [timed(case.name, 0.85) for case in CASES] + [timed("another", 9.0, jnp=0.99)]
    values, gradients, slower = rows.summary(results)
    assert values.startswith("Values: 0.85x") and values.endswith("missed.")
    assert gradients.startswith("Gradients: 0.85x") and gradients.endswith("met.")
    assert slower == "Slower than jax.numpy: another."


def test_a_mean_that_lacks_rows_does_not_meet_its_target():
    values, _ = rows.summary([timed("softmax value", 1.0), timed("scan value", 4.0)])
    assert values.startswith("Values: 2.00x") and values.endswith("incomplete.")
