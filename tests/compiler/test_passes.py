"""What each pass does to the printed IR of a small kernel."""

import functools
import re
from pathlib import Path

import jax
import numpy as np

import ferrule
from compiler.inputs import compiler_input
from ferrule import _compiler

ROW, REAL, WHOLE = np.ones(5, np.float32), np.float32(1), np.int32(1)


@functools.cache
def ops(simulated=False):
    return ferrule.load(Path(__file__).parent / "passes.cc", simulate_cuda=simulated)


def gradient(op):
    return jax.grad(lambda *args: op(*args).sum())


def tangent(op):
    return lambda x, *rest: jax.jvp(lambda x: op(x, *rest), (x,), (x,))[1]


def around(name, function, *args, run=0, llvm=None):
    """The IR before and after a pass. `run` says which of its runs; `llvm` replaces the text."""
    own, request = compiler_input(function, *args)
    request.traced = True
    names, texts = zip(("", ""), *_compiler.compile(llvm or own, request).trace, strict=True)
    at = [i for i, each in enumerate(names) if each == name][run]
    return texts[at - 1], texts[at]


def has(text, pattern):
    """`%` stands for any value, and a line's end for all up to the next line's text."""
    return re.search(pattern.replace("%", r"%\d+").replace("\n", r".*\n\s*"), text) is not None


def test_reading_gives_typed_values_and_accesses_by_address():
    _, after = around("read", ops().product, REAL, REAL)
    assert has(after, "%:i64 = address a")
    assert has(after, "%:f32 = fmul % %\n%:f32 = fadd % %\nstore % %")


def test_dead_code_takes_away_what_no_result_needs():
    # LLVM would have done so for any C++.
    llvm = b"""define void @ferrule_invocation(ptr %a, ptr %b, ptr %y) {
      %used = load float, ptr %a, align 4
      %other = load float, ptr %b, align 4
      %unused = fmul float %used, %other
      store float %used, ptr %y, align 4
      ret void
    }"""
    before, after = around("dead code", ops().product, REAL, REAL, llvm=llvm)
    assert (before.count("load"), before.count("fmul")) == (2, 1)
    assert (after.count("load"), after.count("fmul"), after.count("store")) == (1, 0, 1)


def test_a_pointer_to_one_of_two_arrays_becomes_a_branch_for_each():
    before, after = around("pointers", ops().either, ROW, ROW, WHOLE)
    assert "branch" not in before
    assert has(after, "branch %\n%:f32 = load a")
    assert has(after, "branch %\n%:f32 = load b")


def test_loops_get_their_counts_and_folds():
    before, after = around("loops", ops().count, ROW.astype(np.int32))
    assert has(before, "again if %")
    assert has(after, "loop % below %\n")
    assert has(after, "% = sum %")
    assert not has(after, "again|from")


def test_memory_is_accessed_field_by_field():
    before, after = around("memory", ops().hits, ROW, WHOLE)
    assert has(before, "fill a local array")
    assert has(before, "i64 = load a local array")
    assert set(re.findall(r":(\w+) = load a local array", after)) == {"f32", "i32"}
    assert "fill" not in after


def test_a_teams_markers_go_and_its_loops_stay():
    before, after = around("teams", ops().peak, ROW)
    assert has(before, "team_step")
    assert not has(after, "team_step|team_size")
    assert after.count("team loop") == 2


def test_each_access_of_a_gradient_is_checked():
    before, after = around("checks", gradient(ops().pick), ROW, WHOLE)
    assert "check" not in before
    assert (after.count("check x"), after.count("check y")) == (2, 1)


def test_ranges_leave_only_the_check_of_an_index_from_data():
    _, after = around("ranges", gradient(ops().pick), ROW, WHOLE, run=1)
    assert re.findall(r"check (\w+)", after) == ["x"]


def test_stand_ins_go_when_no_derivative_needs_them():
    before, after = around("values", ops().stopped, REAL)
    assert "like" in before
    assert "like" not in after


def test_a_product_is_fused_with_its_sum():
    _, after = around("fuse", ops().product, REAL, REAL)
    assert "mul_add" in after
    assert "fadd" not in after


def test_a_float_that_travels_as_an_integer_gets_a_stand_in():
    before, after = around("float bits", gradient(ops().packed), REAL, REAL, WHOLE)
    assert "like" not in before
    assert has(after, "%:f32 = like % %")


def test_a_teams_extreme_gets_the_derivative_of_the_mean_of_its_ties():
    _, after = around("prepare", gradient(ops().peak), ROW)
    assert has(after, "% = max %\n% = tied %\n% = tied 1\n%:f32 = fdiv % %\n%:f32 = like")


def test_forward_mode_carries_a_tangent_through_a_loop():
    before, after = around("forward", tangent(ops().power), REAL, WHOLE)
    assert (before.count(" from "), after.count(" from ")) == (1, 2)
    assert (before.count("store y"), after.count("store y")) == (1, 2)


def test_a_sum_keeps_only_its_highest_derivative():
    # The pass itself only marks the others as private, and dead code then takes them.
    before, _ = around("sums", tangent(ops().total), ROW)
    _, after = around("loops", tangent(ops().total), ROW, run=-1)
    assert re.findall(r"accumulate (\S+)", before) == ["y", "y'"]
    assert re.findall(r"accumulate (\S+)", after) == ["y'"]


def test_a_result_that_is_read_back_gets_a_private_copy():
    # A store to the copy also has the index of its cotangent.
    before, after = around("private results", gradient(ops().running), ROW)
    assert not has(before, "store y % % %")
    assert has(after, "store y % % %")
    assert len(set(around("private results", gradient(ops().pick), ROW, WHOLE))) == 1


def test_reverse_mode_tapes_what_a_loop_carries_and_runs_it_backwards():
    _, after = around("reverse", gradient(ops().power), REAL, WHOLE)
    assert (after.count("push"), after.count("pop")) == (1, 1)
    assert has(after, "loop % down from %, % from %\n%:f32 = pop")
    assert "accumulate x" in after
    assert "store y" not in after


def test_a_gradient_that_one_invocation_owns_is_cleared_first():
    before, after = around("clear gradients", gradient(ops().pick), ROW, WHOLE)
    assert "store x" not in before
    assert after.index("store x") < after.index("accumulate x")


def test_the_launch_has_a_loop_over_invocations_within_those_over_members_and_rows():
    before, after = around("launch", ops().flip, np.ones((2, 3), np.float32))
    assert "coordinate" in before
    assert "coordinate" not in after
    assert re.findall(r"(loop|invocations) %", after) == ["loop", "loop", "invocations"]


def test_additions_to_one_element_leave_their_loop():
    before, after = around("hoist", ops().total, ROW)
    assert not has(before, "% = sum %")
    assert has(after, "% = sum %")
    assert after.index("= sum") < after.index("accumulate y")


def test_only_a_loop_whose_steps_cannot_meet_is_parallel():
    _, after = around("parallel loops", ops().running, ROW)
    assert re.findall(r"(independent )?loop %", after) == ["independent ", ""]


def test_flattening_turns_axes_into_arithmetic():
    before, after = around("flatten", ops().flip, np.ones((2, 3), np.float32))
    assert "axis" in before
    assert "axis" not in after
    assert after.count("= add") > before.count("= add")
