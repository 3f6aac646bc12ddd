"""Exported programs: those of each version still run, and newer ones are refused by name.

Run as a script, this writes the programs that a folder lacks: do so for a new version's folder.
"""

import json
import re
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import ferrule
from arrays import assert_close

VERSION_1 = Path(__file__).with_name("version-1")
ROWS, INDEX = np.arange(24, dtype=np.float32).reshape(8, 3) / 8, np.arange(8, dtype=np.int32) % 2
START = np.full((2, 3), 5, np.float32)
TABLE = START + (0.5 * ROWS**2).reshape(4, 2, 3).sum(0)
EXPECTED = {"symbolic": TABLE, "sharded": TABLE, "gradient": ROWS, "effect": INDEX + 6}


def by_row(array):
    mesh = jax.make_mesh((4,), ("a",), (jax.sharding.AxisType.Auto,), devices=jax.devices("cpu"))
    return jax.device_put(array, jax.NamedSharding(mesh, jax.P("a")))


def arguments(name):
    return (by_row(ROWS), by_row(INDEX)) if name == "sharded" else (ROWS, INDEX)


def export(ops, name):
    def table(rows, index):
        return ops.deposit(rows, index, table=START, gain=0.5, Power=2)

    function = {
        "gradient": jax.grad(lambda rows, index: table(rows, index).sum()),
        "effect": lambda rows, index: ops.measure(index, text="abc", times=2),
    }.get(name, table)
    args = arguments(name)
    if name == "symbolic":
        args = jax.export.symbolic_args_specs(args, ("batch, _", "batch"))
    return ferrule.export(jax.jit(function), platforms=["cpu"])(*args)


def stored(name, version):
    path = VERSION_1.with_name(f"version-{version}") / f"{name}.bin"
    return jax.export.deserialize(bytearray(path.read_bytes()))


def config_of(exported, attribute):
    """The JSON in an attribute of the program's last call that has it."""
    text = re.findall(rf'\b{attribute} = "(\{{.*?\}})"', exported.mlir_module())[-1]
    return json.loads(text.replace("\\22", '"').replace("\\\\", "\\"))


def fields_of(value):
    """Names and types. The values say what was chosen for speed, which is free to change."""
    return {k: fields_of(v) for k, v in value.items()} if isinstance(value, dict) else type(value)


@pytest.fixture(scope="module")
def ops():
    return ferrule.load(VERSION_1 / "ops.cc", checked=False)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("name", EXPECTED)
def test_a_stored_program_runs(ops, name, version):
    assert_close(jax.jit(stored(name, version).call)(*arguments(name)), EXPECTED[name])


@pytest.mark.parametrize(
    ("name", "attribute"),
    [("symbolic", "op"), ("gradient", "op"), ("effect", "op"), ("sharded", "backend_config")],
)
def test_version_2_is_still_what_is_written(ops, name, attribute):
    """If this fails, the format has changed: raise its version, and keep reading this one."""
    written, pinned = (config_of(each, attribute) for each in (export(ops, name), stored(name, 2)))
    assert written["version"] == pinned["version"]
    assert fields_of(written) == fields_of(pinned)


def test_a_newer_name_of_an_op_is_refused():
    call = jax.ffi.ffi_call("ferrule", jax.typeof(ROWS))
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"newer than Ferrule: .* version 3"):
        call(ROWS, op='{"version": 3}', statics="", sizes="", starts="")


def test_a_newer_sharded_call_is_refused():
    options = {"custom_call_api_version": 2, "legacy_backend_config": '{"version": 2}'}
    call = jax.ffi.ffi_call("ferrule_sharded", jax.typeof(ROWS), **options)
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"newer than Ferrule: .* version 2"):
        jax.jit(call)(by_row(ROWS))


if __name__ == "__main__":
    jax.config.update("jax_num_cpu_devices", 4)
    jax.config.update("jax_traceback_in_locations_limit", 0)  # They would hold paths.
    folder = Path(sys.argv[1])
    for each in EXPECTED:
        if not (path := folder / f"{each}.bin").exists():
            path.write_bytes(export(ferrule.load(VERSION_1 / "ops.cc"), each).serialize())
