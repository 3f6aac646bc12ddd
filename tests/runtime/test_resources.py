"""Memory, builds and process state."""

import json
import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ferrule
from arrays import floats
from compilations import counted_compilations
from processes import run_python

PROBES = Path(__file__).with_name("probes.cc")
KERNELS = Path(__file__).parents[1] / "kernels" / "ops.cc"

PRELUDE = """
        import gc, json, os, re, sys, ferrule, jax, jax.numpy as jnp, numpy as np
        def megabytes(field="VmRSS"):
            status = open("/proc/self/status").read()
            return int(re.search(field + r":\\s*(\\d+)", status)[1]) / 1024
"""


def test_kernel_reads_the_callers_own_buffer():
    x = jnp.array(floats(3, 16))
    addresses = jax.vmap(lambda row, _: ferrule.load(PROBES).address_of(row), (None, 0))(x, x)
    expected = (x.unsafe_buffer_pointer() + 64 * np.arange(3)) % 2**32
    np.testing.assert_array_equal(addresses, np.broadcast_to(expected, (3, 3)))


def test_repeated_calls_compile_once():
    ops, x = ferrule.load(KERNELS), jnp.asarray(floats(16))
    with counted_compilations() as compilations:
        for _ in range(100):
            ops.madd(x, 2.0, x)
    assert len(compilations) == 1


def test_small_calls_share_one_build_and_memory_stays_flat(tmp_path):
    code = """
        ops = ferrule.load(sys.argv[1])
        for count, width in [(1, 1), (7, 3), (40, 16)]:
            rows, index = jnp.ones((count, width)), jnp.zeros(count, jnp.int32)
            ops.index_add(rows, index, n=count)
        step = lambda _, table: ops.index_add(rows, index, table=table)
        loop = jax.jit(lambda table: jax.lax.fori_loop(0, 100_000, step, table))
        marks = []
        for _ in range(11):
            for _ in range(1000):
                table = ops.index_add(rows, index, n=40)
            loop(table).block_until_ready()
            marks.append(megabytes())
        print(marks[-1] - marks[0])
    """
    done = run_python(PRELUDE + code, KERNELS, env={"FERRULE_CACHE_DIR": tmp_path / "cache"})
    assert float(done.stdout) < 2
    assert len(list((tmp_path / "cache").rglob("*.so"))) == 1


def test_private_copies_of_a_sum_are_bounded():
    code = """
        jax.config.update("jax_num_cpu_devices", 16)
        ops = ferrule.load(sys.argv[1])
        rows = jnp.ones((1, 1, 8)).repeat(4000, 0)
        index = jnp.arange(5000) * 200
        compiled = jax.jit(lambda: ops.index_add(rows, index, n=1_000_000)).lower().compile()
        print(megabytes("VmHWM"), np.asarray(compiled())[0, 0], megabytes("VmHWM"))
    """
    before, corner, after = map(float, run_python(PRELUDE + code, KERNELS).stdout.split())
    assert corner == 4000
    assert after - before < 32 + 64 + 16  # The table, the bound, and the threads' stacks.


def test_libraries_are_unloaded_with_their_ops():
    code = """
        def mapped():
            paths = {line.split(maxsplit=5)[-1] for line in open("/proc/self/maps")}
            return sum(os.path.realpath(os.environ["FERRULE_CACHE_DIR"]) in path for path in paths)
        marks = []
        for count in range(200):
            ops = ferrule.load(sys.argv[1])
            assert ops.next(np.uint8(count)) == count + 1
            marks.append(megabytes())
        used = mapped()
        del ops
        jax.clear_caches()
        gc.collect()
        print(json.dumps([marks[-1] - marks[20], used, mapped()]))
    """
    growth, used, left = json.loads(run_python(PRELUDE + code, PROBES).stdout)
    assert growth < 30
    assert (used, left) == (1, 0)


def test_edited_source_runs_the_new_code_and_old_ops_keep_theirs(tmp_path):
    path, loaded = tmp_path / "ops.cc", []
    for factor in (2, 3):
        path.write_text(
            "#include <ferrule/ferrule.h>\nFERRULE_KERNEL void f(ferrule::In<float> x, "
            f"ferrule::Out<float> y) {{ y = x * {factor}; }}"
        )
        loaded.append(ferrule.load(path))
    assert [float(ops.f(1.0)) for ops in loaded] == [2, 3]


def test_arrays_past_2_to_the_31_elements():
    code = """
        ops, n = ferrule.load(sys.argv[1]), 2**31 + 1000
        ramp = ops.ramp(n=n)
        places = np.array([0, 2**31 - 1, 2**31, n - 1])
        assert (np.asarray(ramp)[places] == places % 251).all()
        assert (np.asarray(ops.next(ramp))[places] == places % 251 + 1).all()
        print("right")
    """
    assert run_python(PRELUDE + code, PROBES).stdout.strip() == "right"


def test_scratch_that_cannot_be_had_is_an_error():
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"hungry: cannot allocate \d+ bytes"):
        ferrule.load(PROBES).hungry(n=2**50).block_until_ready()


def test_floating_point_mode_is_left_alone():
    ferrule.load(KERNELS).madd(1.0, 2.0, 3.0).block_until_ready()
    assert np.float32(1e-38) / np.float32(16) > 0
    assert np.float32(1) + np.float32(2**-24) == 1


def direct_call(op, *arguments, **keywords):
    """The target and attributes with which `op` is called, as someone might copy them."""
    text = jax.jit(lambda: op(*arguments, **keywords)).lower().as_text()
    target, config = re.search(
        r"custom_call @([\w.]+)\(.*mhlo.backend_config = \{(.*?\")\}", text
    ).groups()

    def unescape(string):
        return re.sub(rb"\\(..)", lambda m: bytes.fromhex(m[1].decode()), string.encode())

    return target, {name: unescape(x) for name, x in re.findall(r'(\w+) = "([^"]*)"', config)}


ROWS, INDEX = np.ones((5, 3), np.float32), np.zeros(5, np.int32)


@pytest.mark.parametrize(
    ("operands", "result", "changes", "message"),
    [
        ((ROWS,), (4, 3), {}, "expected 2 operands, got 1"),
        ((ROWS, ROWS[:, 0]), (4, 3), {}, r"index must be int32 .*got float32\[5\]"),
        ((ROWS[:, :2], INDEX), (4, 3), {}, r"row is float32\[5,2\], which does not fit"),
        ((ROWS, INDEX[:4]), (4, 3), {}, r"index is int32\[4\], which does not fit"),
        ((ROWS, INDEX[0]), (4, 3), {}, r"index is int32\[\], which does not fit"),
        ((ROWS, INDEX), (2, 3), {}, r"table is float32\[2,3\], which does not fit"),
        ((ROWS, INDEX), (3,), {}, "table must be float32 with at least 2 axes"),
        ((ROWS, INDEX), (4, 3), {"sizes": b""}, "the attributes of the call do not fit"),
        ((ROWS, INDEX), (4, 3), {"starts": b"1"}, "expected 3 operands, got 2"),
        ((ROWS, INDEX), (4, 3), {"op": b"[1]"}, "the attribute 'op' names no op"),
        ((ROWS, INDEX), (4, 3), {"op": 1}, "no string attribute 'op'"),
    ],
)
def test_direct_call_that_does_not_fit_is_an_error(operands, result, changes, message):
    ops = ferrule.load(KERNELS)
    target, attributes = direct_call(ops.index_add, ROWS, INDEX, n=4)
    right = jax.ffi.ffi_call(target, jax.ShapeDtypeStruct((4, 3), np.float32))
    assert right(ROWS, INDEX, **attributes)[0, 0] == 5
    wrong = jax.ffi.ffi_call(target, jax.ShapeDtypeStruct(result, np.float32))
    with pytest.raises(jax.errors.JaxRuntimeError, match=message):
        wrong(*operands, **attributes | changes).block_until_ready()
