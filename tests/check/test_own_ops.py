"""`ferrule.check` on Ferrule's own ops."""

from pathlib import Path

import jax
import numpy as np
import pytest

import ferrule
from check.more_cases import IDS, LONG, X
from check.verdicts import expect

SOURCE = """
#include <cstdio>
#include <ferrule/ferrule.h>
using namespace ferrule;

FERRULE_KERNEL void index_add(In<float> value, In<int32_t> index, Sum<float, "n"> table) {
  table(index) += value;
}

FERRULE_KERNEL void short_copy(In<float, "n"> x, Out<float, "n"> copy) {
  for (int64_t i = 1; i < x.size(); ++i) copy(i) = x(i);
}

FERRULE_KERNEL void next(In<float, "n"> x, Out<float, "n"> y) {
  for (int64_t i = 0; i < x.size(); ++i) y(i) = x(i + 1);
}

FERRULE_KERNEL void last_wins(Index<"n"> i, In<int32_t, "n"> at, Out<float, "n"> y) {
  y(at(i)) = i;
}

FERRULE_FUNCTION void planned(Context& ctx, In<float, "n"> x, Out<float, "n"> y, bool reset) {
  struct Total {
    float value = 0;
  };
  float& total = ctx.state<Total>().value;
  if (reset) total = 0;
  for (int64_t i = 0; i < x.size(); ++i) y(i) = total += x(i);
}

FERRULE_FUNCTION void share(In<float, "...,n"> x, Out<float, "...,n"> y) {
  for (int64_t row = 0; row < x.shape(0); ++row)
    for (int64_t i = 0; i < x.shape(1); ++i) y(row, i) = x(row, i) / x(0, 0);
}

FERRULE_EFFECT void shout(In<float> x) { std::printf("%g\\n", x); }
"""


@pytest.fixture(scope="module")
def ops():
    return ferrule.load_inline(SOURCE)


def test_a_sum_that_is_spread_over_threads_is_ok(ops):
    values, index = np.tile(LONG, 50), np.tile(IDS, 5000)
    expect("", lambda v, i, t: ops.index_add(v, i, table=t), values, index, X)


def test_findings_name_the_op_and_its_parameter():
    ops = ferrule.load_inline(SOURCE, safe=False)
    [unwritten] = expect("output-unwritten", ops.short_copy, X).findings
    assert unwritten.target == "short_copy" and "(copy: float32[10])" in unwritten.message
    [stray] = expect("out-of-bounds", jax.vmap(ops.next), X.reshape(2, 5)).findings
    assert stray.target == "next" and "(x: float32[2,5])" in stray.message


def test_an_element_that_is_left_at_zero_is_no_fault(ops):
    expect("", ops.short_copy, X, reference=lambda x: np.r_[0, x[1:]].astype(x.dtype))


def test_a_fault_that_stops_the_op_gets_its_kind(ops):
    expect("out-of-bounds", lambda v, i: ops.index_add(v, i, n=2), LONG[:40], IDS)


def test_two_stores_to_one_element_are_no_fault(ops):
    expect("", ops.last_wins, IDS)


def test_functions_are_examined_with_their_states(ops):
    expect("", lambda x: ops.planned(x, reset=True), X, reference=np.cumsum)
    expect("hidden-state", lambda x: ops.planned(x, reset=False), X)


def test_a_function_that_takes_the_whole_batch_must_keep_its_members_apart(ops):
    expect("batch-mismatch", ops.share, X)


def test_an_effect_is_ok_and_prints_nothing_here(ops, capfd):
    assert expect("", ops.shout, X).targets == ["shout"]
    assert capfd.readouterr().out == ""


def test_a_callback_is_named_too():
    @ferrule.callback(x=ferrule.In("n"), y=ferrule.Out("n"))
    def accumulate(x, y):
        y = np.cumsum(x)  # noqa: F841

    assert expect("output-unwritten", accumulate, X).findings[0].target == "accumulate"


def test_an_example_is_ok_with_its_derivatives():
    ops = ferrule.load(Path(__file__).parents[2] / "examples" / "ops.cc")
    report = expect("", ops.rms_norm, LONG[:400].reshape(40, 10), X)
    assert report.targets[0] == "rms_norm"


CUDA_SOURCE = """
#include <ferrule/ferrule.h>
using namespace ferrule;

__global__ void negate_each(const float* x, float* y) { y[threadIdx.x] = -x[threadIdx.x]; }

FERRULE_FUNCTION void negate(Context& ctx, In<float, "n"> x, Out<float, "n"> y, bool fixed) {
  negate_each<<<1, x.size(), 0, fixed ? ctx.stream() : nullptr>>>(x.data(), y.data());
}

FERRULE_KERNEL void center(Team team, In<float, "n"> x, Out<float, "n"> y, int past) {
  float mean = team.sum(x.size(), [&](int64_t i) { return x(i + past); }) / x.size();
  team.for_each(x.size(), [&](int64_t i) { y(i) = x(i) - mean; });
}
"""


def test_simulated_ops_are_examined_down_to_the_line(tmp_path):
    (tmp_path / "ops.cu").write_text(CUDA_SOURCE)
    ops = ferrule.load(tmp_path / "ops.cu", simulate_cuda=True, safe=False)
    [finding] = expect("wrong-stream", lambda x: ops.negate(x, fixed=False), X).findings
    assert finding.target == "negate" and "ops.cu:8," in finding.message
    expect("", lambda x: ops.negate(x, fixed=True), X, reference=np.negative)
    [finding] = expect("out-of-bounds", lambda x: ops.center(x, past=1), X).findings
    assert "ops.cu:12," in finding.message
    expect("", lambda x: ops.center(x, past=0), X, reference=lambda x: x - x.mean())
