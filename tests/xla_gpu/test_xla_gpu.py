"""What XLA's CUDA compiler makes of Ferrule's calls. Nothing is run."""

import re

import pytest

import h100_programs as programs
from h100_programs import INNER, KINDS, ROW_BYTES

INNER_BYTES = INNER[0] * ROW_BYTES
EFFECTS = ("effect", "callback effect")


def assert_whole_buffers(program, calls=1):
    """XLA never overlaps the whole buffers of one instruction, unless it is told to."""
    assert len(program.calls()) >= calls
    assert program.fused_calls() == []


def test_these_tests_see_it_when_xla_overlaps_a_result_with_an_input(compile_apart):
    program = compile_apart(programs.unprotected_relaxation)
    if program.temporary_bytes >= INNER_BYTES:
        pytest.skip("this XLA folds no update into a call")
    assert program.fused_calls()


@pytest.mark.parametrize("kind", KINDS)
def test_a_result_that_goes_back_into_the_input_has_room_of_its_own(compile_apart, kind):
    program = compile_apart(programs.relaxation, kind)
    assert_whole_buffers(program)
    # The loop's array is the program's result, so a second one can only be a temporary.
    assert program.temporary_bytes >= INNER_BYTES


@pytest.mark.parametrize("kind", KINDS)
def test_a_call_on_a_slice_compiles(compile_apart, kind):
    assert_whole_buffers(compile_apart(programs.on_slices, kind), calls=2)


@pytest.mark.parametrize("where", ["slice", "scan", "cond"])
def test_an_effect_on_a_slice_compiles(compile_apart, where):
    assert_whole_buffers(compile_apart(programs.effect_without_results, where))


@pytest.mark.parametrize("manual", [False, True], ids=["jit", "shard_map"])
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "exported"])
def test_a_shard_has_room_for_its_result(compile_apart, kind, manual):
    program = compile_apart(programs.sharded_relaxation, kind, manual)
    assert_whole_buffers(program)
    assert program.temporary_bytes >= INNER_BYTES
    if manual or kind in ("kernel", "function", "callback", "warp kernel"):
        assert program.count("all-gather") == 0
    if kind in EFFECTS and not manual:
        assert program.count("all-gather") > 0


@pytest.mark.parametrize("devices", [1, 4])
@pytest.mark.parametrize("kind", ["kernel", "function", "effect", "callback", "warp kernel"])
def test_a_gradient_compiles(compile_apart, kind, devices):
    assert_whole_buffers(compile_apart(programs.gradient, kind, devices), calls=2)


def copies(program):
    return re.findall(r"= f32\[[\d,]+\]\S* copy\(", program.text)


@pytest.mark.parametrize("kind", ["kernel", "callback", "effect"])
def test_an_inout_and_a_sum_stay_in_place(compile_apart, kind):
    program = compile_apart(programs.updates, kind, 1)
    assert_whole_buffers(program)
    assert "output_to_operand_aliasing={{0}: (1, {}), {1}: (2, {})}" in program.calls()[0]
    assert copies(program) == []


@pytest.mark.parametrize("kind", ["kernel", "callback"])
def test_a_sharded_inout_stays_in_place_and_its_sum_is_added_up(compile_apart, kind):
    program = compile_apart(programs.updates, kind, 4)
    assert_whole_buffers(program)
    assert "output_to_operand_aliasing={{0}: (1, {})}" in program.calls()[0]
    assert (program.count("all-reduce"), program.count("all-gather")) == (1, 0)
    assert copies(program) == []


def test_an_alias_of_an_ffi_call_stays_in_place(compile_apart):
    program = compile_apart(programs.aliased_target)
    assert_whole_buffers(program)
    assert copies(program) == []


@pytest.mark.parametrize("in_loop", [False, True])
@pytest.mark.parametrize("kind", ["kernel", "callback"])
def test_an_array_that_is_both_read_and_updated_is_copied(compile_apart, kind, in_loop):
    program = compile_apart(programs.update_from_itself, kind, in_loop)
    assert_whole_buffers(program)
    assert program.temporary_bytes >= programs.ROWS * ROW_BYTES
