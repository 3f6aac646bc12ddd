"""`simulate_cuda=True`, and what it lets us see of the CUDA path without a GPU."""

import pickle
import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ferrule
import processes
import xla_stand_in
from arrays import assert_equal, floats
from ferrule._jax import compat

FOLDER = Path(__file__).parent
FAILED = jax.errors.JaxRuntimeError

FAULTY = """
#include <ferrule/ferrule.h>
using namespace ferrule;
FERRULE_KERNEL void rotate(Team team, InOut<float, "n"> x) {
  team.for_each(x.size(), [&](int64_t i) { x(i) = x((i + 1) % x.size()); });
  asm volatile("");  // The compiler would mend the race.
}
FERRULE_KERNEL void nest(Team team, Out<float> y) {
  team.once([&] { y = team.sum(4, [](int64_t i) { return float(i); }); });
}
FERRULE_KERNEL void nest_as_written(Team team, Out<float> y) {
  asm volatile("");
  nest(team, y);
}
FERRULE_KERNEL void add_up_once(Team team, In<float, "n"> x, InOut<float> y) {
  asm volatile("");
  team.once([&] {
    for (int64_t i = 0; i < x.size(); ++i) y += x(i);
  });
}
FERRULE_FUNCTION void peek(In<float, "n"> x, Out<float, "n"> y) { y(0) = x(0); }
"""


@pytest.fixture(scope="module", autouse=True)
def _on_the_cpu():
    with jax.default_device(jax.devices("cpu")[0]):
        yield


@pytest.fixture(scope="module")
def ops():
    return ferrule.load(FOLDER / "kernels.cc", simulate_cuda=True)


@pytest.fixture(scope="module")
def functions():
    return ferrule.load(FOLDER / "functions.cu", simulate_cuda=True)


@pytest.fixture(scope="module")
def faulty():
    return ferrule.load_inline(FAULTY, language="cuda", simulate_cuda=True)


def target_and_key(op):
    call, _ = xla_stand_in.lowered_call(op, floats(4), platform="cpu")
    config = call.attributes["mhlo.backend_config"]
    return call.attributes["call_target_name"].value, config["op"].value


def test_simulation_is_part_of_an_ops_identity_and_of_its_pickle(ops):
    plain = ferrule.load(FOLDER / "kernels.cc")
    target, key = target_and_key(ops.rebase)
    assert target == "ferrule_simulated_recordable"
    assert target_and_key(plain.rebase)[0] == "ferrule"
    assert target_and_key(plain.rebase)[1] != key
    assert target_and_key(pickle.loads(pickle.dumps(ops.rebase))) == (target, key)


def test_a_pickled_op_runs_where_there_is_no_nvcc_and_reports_an_unseen_failure(tmp_path):
    late = ferrule.load(
        FOLDER / "kernels.cc", simulate_cuda=True, defines=["FERRULE_CUDA_REPORTS_LATE"]
    )
    (tmp_path / "op").write_bytes(pickle.dumps(late.pick_row))
    script = f"""
        import os, pickle, numpy as np
        os.environ.update(CUDACXX="/no/nvcc", JAX_PLATFORMS="cpu")
        op = pickle.load(open({str(tmp_path / "op")!r}, "rb"))
        print(op(np.float32([[1, 2], [3, 4]]), 1))
        op(np.float32([[1, 2], [3, 4]]), 2).block_until_ready()
    """
    done = processes.run_python(script)
    assert done.stdout == "[3. 4.]\n"
    assert "ferrule: pick_row: the row must exist" in done.stderr


def test_a_failure_that_is_not_awaited_fails_the_next_call_or_the_wait(ops):
    # As on a GPU, where a call returns before its kernel has run.
    late = ferrule.load(
        FOLDER / "kernels.cc", simulate_cuda=True, defines=["FERRULE_CUDA_REPORTS_LATE"]
    )
    message = r"pick_row: the row must exist \(.*kernels\.cc:\d+\); this was in an earlier call"
    with pytest.raises(FAILED, match=message):
        ferrule.block_until_ready(late.pick_row(floats(2, 3), 2))
    late.pick_row(floats(2, 3), 2).block_until_ready()
    with pytest.raises(FAILED, match=message):
        ops.rebase(floats(4)).block_until_ready()
    assert_equal(ferrule.block_until_ready(late.pick_row(floats(2, 3), 1)), floats(2, 3)[1])


def test_simulation_and_sharding_share_the_workspace(ops):
    mesh = jax.make_mesh((4,), ("rows",), (jax.sharding.AxisType.Auto,), devices=jax.devices("cpu"))
    rows = jax.NamedSharding(mesh, jax.P("rows"))
    x = floats(8, 5)
    result = jax.jit(lambda x: ops.reverse(x, pad=3))(jax.device_put(x, rows))
    assert result.sharding.is_equivalent_to(rows, 2)
    assert_equal(result, x[:, ::-1])


def test_an_exported_op_sizes_its_workspace_by_symbolic_shapes(ops):
    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, n"), np.float32)
    exported = ferrule.export(jax.jit(lambda x: ops.reverse(x, pad=3)), platforms=["cpu"])(shape)
    for x in (floats(1, 2), floats(300, 7)):
        assert_equal(exported.call(x), x[:, ::-1])


def test_the_checker_finds_no_fault_in_the_launch_path(ops):
    def program(x, bin):
        return ops.mirror(x), ops.add_up(jnp.bfloat16(bin), bin), ops.reverse(x, pad=3)

    report = ferrule.check(program, floats(2, 128), np.arange(70, dtype=np.int32) % 3)
    assert not report.findings
    # A sum of 70 values in bfloat16 is too coarse for finite differences.
    assert all("untested for argument 0 (bfloat16[70])" in str(each) for each in report.unchecked)


def test_the_checker_sees_into_a_simulated_kernel(faulty):
    with pytest.raises(
        ferrule.CompileError, match="<inline>:5: the threads of rotate's Team would race"
    ):
        faulty.rotate(floats(100))
    unsafe = ferrule.load_inline(FAULTY, simulate_cuda=True, safe=False)
    (finding,) = ferrule.check(unsafe.rotate, floats(100)).findings
    assert (finding.kind, finding.target) == ("data-race", "rotate")
    assert re.search(r"<inline>:5", finding.message)


def test_the_checker_follows_streams_and_states_in_functions(functions):
    field, transfer = np.complex64(floats(3, 4)), np.complex64(floats(6, 8))
    ferrule.check(functions.propagate, field, transfer).assert_ok()
    report = ferrule.check(functions.on_default_stream, floats(1), floats(1))
    assert [(f.kind, f.target) for f in report.findings] == [("wrong-stream", "on_default_stream")]


def test_a_nested_team_call_fails_rather_than_hangs(faulty):
    with pytest.raises(FAILED, match="nest_as_written: a Team is used inside the lambda"):
        jax.block_until_ready(faulty.nest_as_written())


def test_what_a_team_does_once_is_no_race_in_code_as_written(faulty):
    assert faulty.add_up_once(np.float32([1, 2, 3]), np.float32(4)) == 10


def test_a_compiled_kernel_runs_a_nested_team_call_on_one_thread(faulty):
    assert faulty.nest() == 6


def test_host_code_cannot_use_an_element(faulty):
    with pytest.raises(FAILED, match="peek: host code uses an element of an array"):
        jax.block_until_ready(faulty.peek(floats(3)))


def test_the_option_must_be_a_bool():
    with pytest.raises(TypeError, match="simulate_cuda must be True or False, got 'yes'"):
        ferrule.load(FOLDER / "kernels.cc", simulate_cuda="yes")


def test_an_operand_apart_from_its_result_is_copied_and_an_input_within_it_is_refused(ops):
    """XLA gives neither: test_slices.py has it copy an array that is both an In and an InOut."""
    call, _lowered = xla_stand_in.lowered_call(ops.shift_in, floats(5), floats(5), platform="cpu")
    attributes = {a.name: a.attr.value_bytes for a in call.attributes["mhlo.backend_config"]}
    stages = compat.registered_ffi_targets("cpu")[call.attributes["call_target_name"].value]
    handler = dict.fromkeys(["instantiate", "execute"], stages["execute"])  # One serves both.
    x = np.arange(1, 6, dtype=np.float32)
    result = np.zeros_like(x)
    xla_stand_in.call(handler, [x, x.copy()], [result], attributes, device=0, stream=0)
    assert_equal(result, np.float32([1, 1, 2, 3, 4]))
    with pytest.raises(
        xla_stand_in.HandlerError, match="result y memory that overlaps the input x"
    ):
        xla_stand_in.call(handler, [x, x], [x], attributes, device=0, stream=0)
    assert_equal(x, np.float32([1, 2, 3, 4, 5]))
