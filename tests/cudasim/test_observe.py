"""What the simulator tells the checker: each fault at its line, and nothing for correct code."""

import json
import re
import runpy
import shutil
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

from processes import run_python

HERE = Path(__file__).parent
CASES = runpy.run_path(str(HERE.parent / "faults" / "cuda_cases.py"))["CASES"]
OWN = [
    name
    for file in ("stream_faults.cu", "kernel_faults.cu", "cub_device.cu")
    for name in re.findall(r"^(?:\w*HANDLER|KERNEL)\((\w+)", (HERE / file).read_text(), re.M)
]
# Handlers of the other tests. Some need arguments of their own.
BORROWED = ["Launches", "Reverse", "Polynomial", "Spin", "Memories", "Pitched", "Vectors", "InStep"]
BORROWED += ["CubWarps", "CubEveryThread", "CubAlternates", "CubReuses", "CubDiverges"]
SPECIAL = ["Planned", "PlannedFixed", "InPlace", "MatrixSquare", "Warps", "EarlyExit", "CubBlock"]
FAULTY_CODE = {
    "histogram": "cudaMemset(",
    "hypot": "HypotKernel<<<",
    "softsign": "cudaStreamSynchronize(",
    "scale": "factor.typed_data()[0]",
    "tree_sum": "x[i] += ",
    "relu": "y[ThreadIndex()] = fmaxf",
    "row_scale": "RowScaleKernel<<<",
}


def marked_lines():
    marks = defaultdict(set)
    for path in HERE.glob("*.cu"):
        for number, line in enumerate(path.read_text().splitlines(), 1):
            for name, kind in re.findall(r"(\w+): ([a-z-]+)(?:,|$)", line.partition("  // ")[2]):
                marks[name].add((kind, f"{path}:{number}"))
    return marks


@pytest.fixture(scope="module", params=["g++", "clang++"])
def seen(request):
    if not shutil.which(request.param):
        pytest.skip(f"{request.param} is not installed")
    code = f"import runpy; runpy.run_path({str(HERE / 'observed.py')!r})"
    return json.loads(run_python(code, *OWN, *BORROWED, env={"CXX": request.param}).stdout)


@pytest.mark.parametrize("name", OWN + BORROWED + SPECIAL)
def test_findings_are_exactly_the_marked_lines(seen, name):
    found = {(f["kind"], f["location"]) for f in seen[name]["findings"]}
    assert found == marked_lines()[name]


@pytest.mark.parametrize("case", [c for c in CASES if c.name in FAULTY_CODE], ids=lambda c: c.name)
def test_a_known_fault_gets_its_kind_and_line(seen, case):
    findings = seen[case.name]["findings"]
    assert {(f["kind"], f["target"]) for f in findings} == {(case.fault, case.target)}
    for finding in findings:
        path, _, line = finding["location"].rpartition(":")
        assert FAULTY_CODE[case.name] in Path(path).read_text().splitlines()[int(line) - 1]


@pytest.mark.parametrize("case", [c for c in CASES if c.fault is None], ids=lambda c: c.name)
def test_a_correct_handler_is_silent_and_right(seen, case):
    assert seen[case.name]["findings"] == []
    got = np.ravel(seen[case.name]["result"])
    np.testing.assert_allclose(got, np.ravel(case.reference(*case.args)), atol=1e-4)


def test_a_finding_names_its_buffer_and_the_other_party(seen):
    assert {(f["operand"], f["result"]) for f in seen["relu"]["findings"]} == {(0, None), (None, 0)}
    assert re.fullmatch(
        r"thread 1 of block 0 of NoBarrierKernel reads bytes 0 to 3 of the shared variable tile .*"
        r"thread 0 of block 0 writes them \(at .*kernel_faults\.cu:\d+\)",
        seen["NoBarrier"]["findings"][0]["seen"],
    )


def test_only_work_that_was_cut_short_stops_the_call(seen):
    # NoBlocks collects its launch's error, and then claims success.
    assert {name for name, outcome in seen.items() if outcome["result"] is None} == {
        *("row_scale", "HeapPointer", "StaticPointer", "LongCopy", "FarAway", "ConstantOverrun"),
        *("Misaligned", "Diverges", "CubDiverges"),
    }


def test_a_fork_observes_and_leaves_its_parent_as_it_was(tmp_path):
    source = tmp_path / "late.cu"
    source.write_text('#include "harness.h"\nHANDLER(Late) { cudaMemset(c.out(), 0, 4); }\n')
    code = """
        import os, sys, ferrule, jax, numpy as np
        from ferrule._simulator import observing

        def call():
            jax.ffi.ffi_call("SimLate", jax.ShapeDtypeStruct((), "f"))(np.ones(1)).item()
            print([(f.kind, f.location) for f in observing.take_findings()], flush=True)

        ferrule.cudasim.register(sys.argv[1], include_dirs=[sys.argv[2]])
        observing.prepare("SimLate")
        # XLA has not started, so the child may use it.
        if (child := os.fork()) == 0:
            os.environ["CXX"] = "/no/compiler"
            observing.instrumented("SimLate")
            del os.environ["CXX"]
            call()
            os._exit(0)
        os.waitpid(child, 0)
        call()
    """
    printed = run_python(code, source, HERE).stdout.splitlines()
    assert printed == [str([("wrong-stream", f"{source}:2")]), "[]"]
