"""The ops of one `jit` build at the same time."""

import os
import threading

import jax
import pytest

import ferrule
from ferrule._build import jobs

SOURCE = """using namespace ferrule;
FERRULE_KERNEL void plus(In<float> x, Out<float> y) { y = x + 3; }
FERRULE_KERNEL void times(In<float> x, Out<float> y) { y = x * 3; }
"""


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
@pytest.mark.parametrize("simulate_cuda", [False, True])
def test_two_builds_meet(monkeypatch, simulate_cuda):
    ops = ferrule.load_inline(SOURCE, simulate_cuda=simulate_cuda)
    meeting, build = threading.Barrier(2, timeout=120), jobs.build_library
    monkeypatch.setattr(jobs, "build_library", lambda job: (meeting.wait(), build(job))[1])
    assert jax.jit(lambda x: ops.times(ops.plus(x)))(1.0) == 12


def test_a_failed_build_raises_as_it_is_lowered_and_is_tried_again(monkeypatch):
    ops = ferrule.load_inline(SOURCE)
    run = jax.jit(lambda x: ops.times(ops.plus(x)))
    with monkeypatch.context() as patch:
        patch.setenv("CXX", "absent-c++")
        with pytest.raises(ferrule.CompileError, match="absent-c"):
            run.lower(1.0)
    assert run(1.0) == 12
