"""The CUDA handler's own defence against overlapping buffers, driven by a stand-in for XLA."""

import numpy as np
import pytest

import ferrule
import xla_stand_in


@pytest.fixture(autouse=True)
def driver(monkeypatch):
    xla_stand_in.use_host_driver(monkeypatch)


@pytest.mark.parametrize(("first", "overlaps"), [(0, True), (3, True), (4, False)])
def test_a_result_that_overlaps_an_input_is_refused(first, overlaps):
    @ferrule.callback(x=ferrule.In("n"), y=ferrule.Out("n"))
    def flip(x, y):
        xla_stand_in.host_view(y)[:] = xla_stand_in.host_view(x)[::-1]

    memory = np.arange(8, dtype=np.float32)
    x, y = memory[:4], memory[first : first + 4]
    call, _lowered = xla_stand_in.lowered_call(flip, x)
    if overlaps:
        with pytest.raises(xla_stand_in.HandlerError, match=r"flip: .*y .*overlaps the input x"):
            xla_stand_in.call_lowered(call, [x], [y], device=0, stream=1)
    else:
        xla_stand_in.call_lowered(call, [x], [y], device=0, stream=1)
        assert y.tolist() == [3, 2, 1, 0]


@pytest.mark.parametrize(("first", "overlaps"), [(0, False), (1, True), (4, False)])
def test_a_registered_callback_refuses_all_overlap_but_an_alias(monkeypatch, first, overlaps):
    def fill(inputs, outputs, attrs, ctx):
        xla_stand_in.host_view(outputs[0])[:] = 7

    handlers = xla_stand_in.capture_registrations(monkeypatch)
    ferrule.register_callback(f"fill_from_{first}", fill)
    memory = np.zeros(8, np.float32)
    x, y = memory[:4], memory[first : first + 4]
    if overlaps:
        with pytest.raises(xla_stand_in.HandlerError, match=r"outputs\[0\] .*overlaps inputs\[0\]"):
            xla_stand_in.call(handlers["CUDA"], [x], [y], device=0, stream=1)
    else:
        xla_stand_in.call(handlers["CUDA"], [x], [y], device=0, stream=1)
        assert y.tolist() == [7] * 4
