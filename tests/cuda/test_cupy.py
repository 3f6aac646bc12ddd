"""Callbacks that compute with CuPy on XLA's buffers. Off a GPU, NumPy takes its place."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ferrule
from arrays import assert_equal, whole
from ferrule import In, InOut, Out, Sum

only_on_gpu = pytest.mark.parametrize("platform", ["gpu"], indirect=True)


@pytest.fixture
def xp(platform):
    return pytest.importorskip("cupy") if platform == "gpu" else np


@pytest.mark.parametrize("protocol", ["from_dlpack", "asarray"])
def test_its_work_is_ordered_between_xlas_before_and_after(xp, platform, protocol):
    view = getattr(xp, protocol)

    @ferrule.callback(x=In("...,n"), y=Out("...,n"))
    def sort(x, y):
        view(y)[...] = xp.sort(view(x))

    # The product is still running when the callback starts, so work on another stream would show.
    program = jax.jit(lambda a: sort(jnp.matmul(a, a, precision="highest")) + 1)
    side = 2048 if platform == "gpu" else 16
    for seed in range(3):
        a = whole(side, side, seed=seed)
        assert_equal(program(a), np.sort(a @ a) + 1)


def test_results_have_their_starting_values_for_each_member(xp):
    @ferrule.callback(x=InOut("n"), total=Sum("n"))
    def accumulate(x, total):
        xp.from_dlpack(total)[...] += xp.from_dlpack(x)
        xp.from_dlpack(x)[...] *= 2

    x = jnp.asarray(rows := whole(3, 64))
    for _ in range(3):
        assert_equal(tuple(accumulate(x)), (2 * rows, rows.sum(0)))
    assert_equal(x, rows)


def test_a_target_that_xla_may_record_reads_new_values_at_each_replay(xp, platform):
    def negate(inputs, outputs, attrs, ctx):
        xp.negative(xp.from_dlpack(inputs[0]), out=xp.from_dlpack(outputs[0]))

    xp.negative(xp.zeros(256, np.float32))  # CuPy loads a kernel at first use: not while recorded.
    ferrule.register_callback(f"test_negate_{platform}", negate, graph_compatible=True)
    call = jax.ffi.ffi_call(f"test_negate_{platform}", whole(256))
    options = {"xla_gpu_graph_min_graph_size": 1}
    program = jax.jit(lambda x: call(x + 1) * 2, compiler_options=options)
    for seed in range(20):
        x = whole(256, seed=seed)
        assert_equal(program(x), -2 * (x + 1))


@only_on_gpu
def test_xlas_stream_is_current_and_another_is_refused(xp):
    streams = []

    @ferrule.callback(x=In("n"), y=Out("n"))
    def elsewhere(x, y, ctx):
        streams.extend([xp.cuda.get_current_stream().ptr, ctx.stream])
        with xp.cuda.Stream(non_blocking=True):
            xp.from_dlpack(x)

    with pytest.raises(jax.errors.JaxRuntimeError, match="would race with XLA's"):
        elsewhere(whole(4)).block_until_ready()
    assert streams[0] == streams[1]
