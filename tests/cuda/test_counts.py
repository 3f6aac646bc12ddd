"""`make bench-counts` counts what can be worked out by hand, and reads nvcc's output rightly."""

import json
import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

import jax
import jax.numpy as jnp
import pytest
from benchmarks.gpu.counts import around, children, machine_code, reporting
from benchmarks.gpu.counts.children import Failure
from benchmarks.gpu.counts.counter import Tally
from benchmarks.gpu.counts.measuring import Side

from ferrule._build import jobs, toolchain
from ferrule._build.options import BuildOptions
from processes import run_python

ROOT = Path(__file__).parents[2]

needs_gcc = pytest.mark.skipif(not shutil.which("g++"), reason="g++ is not installed")

# Threads, atomics, sectors, and sectors with a cache. 32 floats in a row are four sectors.
BY_HAND = {
    "Dense": [128, 0, 16 + 16, 16 + 16],
    "Shifted": [32, 0, 5 + 4, 5 + 4],
    "Strided": [32, 0, 32 + 4, 32 + 4],
    "Broadcast": [64, 0, 2 + 8, 1 + 8],
    "PartOfAWarp": [40, 0, 5 + 5, 5 + 5],
    "RowForEachLane": [32, 0, 16 * 32 + 4, 2 * 32 + 4],
    "Branches": [32, 16, 3 * 4, 3 * 4],
    "TurnsAfterMeeting": [32, 0, 2 * 4 + 4, 4 + 4],
    "Wide": [32, 0, 16 + 16, 16 + 16],
    "WideByMemcpy": [32, 0, 16 + 16, 16 + 16],
    "FourNarrow": [32, 0, 4 * 16 + 4 * 16, 16 + 4 * 16],
    "TwiceAsWide": [32, 0, 2 * 32 + 2 * 32, 32 + 2 * 32],
    "Atomics": [64, 64, 2, 2],
    "SharedAndLocal": [64, 0, 8 + 8, 8 + 8],
    "Transfers": [0, 0, 128 + 2 * 10, 128 + 2 * 10],
    "TwoLaunches": [32 + 8, 8, 4 + 4 + 1, 4 + 4 + 1],
}

COUNTING = """
    import json, sys
    import jax, jax.numpy as jnp
    import ferrule
    from benchmarks.gpu.cases import Case
    from benchmarks.gpu.counts import children, counter, measuring

    counter.start()
    x, found = jnp.arange(1024.0), {}
    calls = {name: jax.ffi.ffi_call(name, x) for name in ferrule.cudasim.register(sys.argv[1])}
    for name, call in calls.items():
        side = measuring.Side(counter.count(lambda: call(x)), 0)
        found[name] = [side.threads, side.atomics, side.sectors, side.uncached]
    copy = Case("copy", "", lambda x: x, lambda size: [])
    for name in ("Racing", "Hiding", "Shifted"):
        side = children.attempt(measuring.simulate, copy, calls[name], [x], True)
        found[f"{name} as a copy"] = getattr(side, "cause", None) or side.findings
    json.dump(found, sys.stdout)
"""


@pytest.fixture(scope="module")
def counted():
    source = Path(__file__).with_name("counted.cu")
    return json.loads(run_python(COUNTING, source, cwd=ROOT, env={"JAX_PLATFORMS": "cpu"}).stdout)


@needs_gcc
@pytest.mark.parametrize("name", BY_HAND)
def test_a_small_kernel_has_the_counts_worked_out_by_hand(counted, name):
    assert counted[name] == BY_HAND[name]


@needs_gcc
def test_a_race_is_found_although_the_result_is_right(counted):
    assert [each.partition(":")[0] for each in counted["Racing as a copy"]] == ["data-race"]


@needs_gcc
def test_a_wrong_result_is_not_counted(counted):
    assert "differs from jax.numpy" in counted["Shifted as a copy"]


@needs_gcc
def test_accesses_that_the_host_compiler_hides_do_not_pass_for_thrift(counted):
    is_seen = counted["Hiding"] == [256, 0, 256, 256]
    assert is_seen or "fewer sectors than" in counted["Hiding as a copy"]


@needs_gcc
def test_the_command_counts_both_sides_of_a_row():
    code = "from benchmarks.gpu.counts.__main__ import main; main()"
    done = run_python(code, "--only", "elementwise float value", "--no-nvcc", cwd=ROOT)
    heading, _, row = (line.split("|") for line in done.stdout.splitlines() if "|" in line)
    cells = {name.strip(): cell.strip() for name, cell in zip(heading, row, strict=True)}
    assert cells["Sectors"].endswith(f" / {3 * 2**20 // 8:,} (1.00x)")
    assert (cells["Race"], cells["Targets"]) == ("none", "met")


@needs_gcc
@pytest.mark.parametrize("work", ["nbody", "stencil", "rms_norm 128", "scan"])
def test_a_gradient_meets_the_targets(work):
    code = "from benchmarks.gpu.counts.__main__ import main; main()"
    done = run_python(code, "--only", f"{work} gradient", "--no-nvcc", cwd=ROOT)
    assert re.search(rf"\| {work} gradient .*\| met +\|", done.stdout), done.stdout


def test_what_xla_moves_is_counted_by_its_bytes():
    with jax.default_device(jax.devices("cpu")[0]):
        x = jnp.zeros((4, 256), jnp.int16)
        program = jax.jit(lambda x: x.astype(jnp.float32) * 2).lower(x).compile()
    assert around.sectors(program.as_text()) == 1024 * (2 + 4) // 32


def test_a_child_that_ends_or_raises_is_a_failure():
    assert children.call(os._exit, 3) == Failure("its process ended with status 3")
    assert children.call(int, "x").cause.startswith("ValueError")


CODE = machine_code.Code(32, 0, 0, 50, 0, widest_load=4, widest_store=4, sites=2)


def side(atomics, sectors):
    return Side([Tally("kernel", 1, atomics, sectors, sectors, 4, 4, 2)], 0, [])


@pytest.mark.parametrize(
    ("ferrule", "verdict"),
    [
        (side(150, 125), "met"),
        (side(151, 126), "missed: sectors, atomics"),
        (replace(side(0, 100), by_xla=26), "missed: sectors"),
        (replace(side(0, 100), code=replace(CODE, spilled=8)), "missed: spills"),
        (replace(side(0, 100), findings=["data-race: ..."]), "missed: findings"),
        (Failure("the tape is full"), "failed"),
    ],
)
def test_a_row_is_judged_by_the_targets(ferrule, verdict):
    row = reporting.Row("work", ferrule, side(100, 100))
    assert row.verdict == verdict
    assert reporting.table([row]).rstrip("| ").endswith(verdict)


@pytest.mark.parametrize(
    ("change", "notes"),
    [
        ({"sites": 8}, []),
        ({"sites": 1}, ["2 instructions access memory on the simulator, and 1 for nvcc"]),
        ({"widest_load": 16}, ["the widest load has 4 bytes on the simulator, and 16 for nvcc"]),
    ],
)
def test_counts_are_in_doubt_where_nvcc_makes_other_accesses(change, notes):
    row = reporting.Row("work", replace(side(0, 1), code=replace(CODE, **change)), side(0, 1))
    assert list(reporting.notes(row)) == [f"Ferrule: in doubt: {note}" for note in notes]


MACHINE = """
__global__ void staged(const float4* x, float* y) {
  __shared__ float4 tile[64];
  tile[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  y[threadIdx.x] = reinterpret_cast<float*>(tile)[threadIdx.x];
}

__global__ void __maxnreg__(24) crowded(volatile float* x) {
  float kept[64];
  for (int i = 0; i < 64; ++i) kept[i] = x[i];
  for (int i = 0; i < 64; ++i) x[i] = kept[63 - i];
}
"""


@pytest.mark.skipif(
    not toolchain.find_nvcc() or bool(machine_code.missing_tools()),
    reason="nvcc, cuobjdump or nvdisasm is not installed",
)
def test_barriers_widths_and_spills_are_read_from_machine_code():
    job = jobs.Job(MACHINE, "machine", BuildOptions(), "cuda", machine_code.FLAGS)
    library = jobs.build_library(job)
    staged, crowded = (machine_code.read([library], [name]) for name in ("staged", "crowded"))
    assert (staged.barriers, staged.widest_load, staged.widest_store) == (1, 16, 4)
    assert (staged.local, staged.spilled, staged.sites) == (0, 0, 2)
    assert crowded.registers <= 24 and crowded.barriers == 0
    assert crowded.local >= crowded.spilled >= 4 * (64 - 24)
    assert crowded.instructions > 2 * 64
