"""A quick part of the fuzzers. `fuzzing/__main__.py` and `fuzzing/texts.py` run any number."""

from compiler.fuzzing import batch, campaign, texts
from processes import run_python

SEEDS = (13, 15, 24, 53, 58, 70, 87)
BODIES = range(8)


def test_random_kernels_agree_with_plain_builds_and_dual_numbers():
    counts, faults = campaign.run(SEEDS, BODIES)
    assert not faults, "\n".join(faults)
    assert counts["kernels"] >= 0.9 * len(SEEDS) * len(BODIES)
    assert set(counts) >= {
        *(*batch.FIRST_ORDER, *batch.SECOND_ORDER),
        *("lanes always", "lanes chosen", "lanes never", "simulator", "small", "large"),
        *("batched", "Index of 1 axes", "Index of 2 axes", "Team", "ran in gangs of invocations"),
    }
    assert set().union(*(batch.draw(seed).features for seed in SEEDS)) == set(batch.FEATURES)


def test_the_comparison_sees_a_gradient_that_is_a_thousandth_off(pytestconfig):
    code = """
        from compiler.fuzzing.batch import draw
        from compiler.fuzzing.bodies import Body, op_source
        from compiler.fuzzing.trial import try_batch

        batch, numbers = draw(24), range(4)
        source = op_source(batch, {number: Body(batch, number).lines() for number in numbers})
        planted = source.replace(" sum; hash", " sum + (sum - stop_gradient(sum)) / 1024; hash")
        print(*try_batch(batch, numbers, planted).faults, sep="\\n")
    """
    faults = run_python(code, cwd=pytestconfig.rootpath / "tests").stdout
    assert "the gradient by" in faults
    assert "the value of" not in faults


def test_damaged_llvm_text_is_compiled_or_refused():
    assert set(texts.run(0, 1000).values()) == {"compiled", "refused"}


def test_large_calls_for_cuda_agree_too_and_do_not_race():
    counts, faults = campaign.run(range(batch.FIRST_FOR_CUDA, batch.FIRST_FOR_CUDA + 6))
    assert not faults, "\n".join(faults)
    assert set(counts) >= {"Team", "reverse", "ran plain loops by groups"}
