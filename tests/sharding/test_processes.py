"""Programs that outlive a process, or span several."""

import json
import os
import shutil
import socket
import subprocess
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import ferrule
from arrays import assert_close, floats
from processes import python_command, run_python

SOURCE = Path(__file__).with_name("ops.cc")


def loss(scale, weight, x):
    return jnp.mean(scale(x, weight) ** 2)


def scale_jnp(x, weight):
    return x * weight + x.sum(-1, keepdims=True)


def test_exported_programs_run_in_a_process_that_loads_the_same_ops(tmp_path):
    ops = ferrule.load(SOURCE)
    (batch,) = jax.export.symbolic_shape("batch")
    mesh = jax.make_mesh((4,), ("a",), (AxisType.Auto,), devices=jax.devices("cpu")[:4])
    weight = jax.ShapeDtypeStruct((6,), np.float32)
    symbolic = jax.ShapeDtypeStruct((batch, 6), np.float32)
    sharded = jax.ShapeDtypeStruct((8, 6), np.float32, sharding=NamedSharding(mesh, P("a")))
    programs = {
        "symbolic": (lambda x, w: ops.scale(x, w, shift=1), symbolic),
        "gradient": (lambda x, w: jax.grad(loss, 1)(ops.scale, w, x), symbolic),
        "sharded": (lambda x, w: ops.index_add(x * w, jnp.arange(8) % 2, n=2), sharded),
    }
    for name, (function, x) in programs.items():
        exported = ferrule.export(jax.jit(function), platforms=["cpu"])(x, weight)
        (tmp_path / name).write_bytes(exported.serialize())
    x, w = floats(8, 6), floats(6)
    np.savez(tmp_path / "inputs", x=x, w=w)
    shutil.copy(SOURCE, tmp_path / "moved.cc")

    code = """
        import json, jax, numpy as np, ferrule
        jax.config.update("jax_num_cpu_devices", 4)
        x, w = np.load("inputs.npz").values()
        def stored(name):
            return jax.jit(jax.export.deserialize(bytearray(open(name, "rb").read())).call)
        try:
            stored("symbolic")(x, w)
        except jax.errors.JaxRuntimeError as error:
            refusal = str(error)
        ferrule.load("moved.cc")
        mesh = jax.make_mesh((4,), ("a",), (jax.sharding.AxisType.Auto,))
        split = jax.device_put(x, jax.NamedSharding(mesh, jax.P("a")))
        inputs = {"symbolic": x[:3], "gradient": x, "sharded": split}
        results = [stored(name)(each, w) for name, each in inputs.items()]
        print(json.dumps([refusal, *(result.tolist() for result in results)]))
    """
    done = run_python(code, cwd=tmp_path, env={"JAX_PLATFORMS": "cpu"})
    refusal, *results = json.loads(done.stdout)
    assert "scale" in refusal
    expected = [
        scale_jnp(x[:3], w) + 1,
        jax.grad(loss, 1)(scale_jnp, w, x),
        (x * w).reshape(4, 2, 6).sum(0),
    ]
    assert_close([np.array(result) for result in results], expected, tolerance=1e-4)


def test_export_waives_its_check_for_ferrules_targets_alone():
    foreign = jax.ffi.ffi_call("someone_elses", jax.ShapeDtypeStruct((), np.float32))
    with pytest.raises(ValueError, match="someone_elses"):
        ferrule.export(jax.jit(foreign))(1.0)


def test_persistent_cache_hits_in_a_second_process_and_misses_after_an_edit(tmp_path):
    code = """
        import sys, jax, numpy as np, ferrule
        jax.config.update("jax_num_cpu_devices", 2)
        jax.config.update("jax_compilation_cache_dir", "jax-cache")
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        x = np.ones((4, 3), np.float32)
        mesh = jax.make_mesh((2,), ("a",), (jax.sharding.AxisType.Auto,))
        split = jax.device_put(x, jax.NamedSharding(mesh, jax.P("a")))
        events = []
        jax.monitoring.register_event_listener(lambda event, **_: events.append(event))
        scale = jax.jit(ferrule.load("ops.cc").scale)
        values = [np.asarray(scale(each, x[0]))[0, 0] for each in (x, split)]
        print(*values, events.count("/jax/compilation_cache/cache_hits"))
    """
    source = Path(shutil.copy(SOURCE, tmp_path))

    def run():
        return run_python(code, cwd=tmp_path, env={"JAX_PLATFORMS": "cpu"}).stdout.split()

    assert run() == ["4.0", "4.0", "0"]
    assert run() == ["4.0", "4.0", "2"]
    source.write_text(source.read_text().replace("+ total", "- total"))
    assert run() == ["-2.0", "-2.0", "0"]


def test_two_processes_with_one_cold_cache_take_the_steps_of_one_and_fail_together(tmp_path):
    code = """
        import json, sys, jax, jax.numpy as jnp, numpy as np, ferrule
        source, inputs, address, process = sys.argv[1:]
        jax.config.update("jax_num_cpu_devices", 2)
        jax.distributed.initialize(address, 2, int(process), coordinator_bind_address=address)
        ops, (x, weight) = ferrule.load(source), np.load(inputs).values()
        mesh = jax.make_mesh((4,), ("a",), (jax.sharding.AxisType.Auto,))
        rows = jax.NamedSharding(mesh, jax.P("a"))
        x = jax.make_array_from_callback(x.shape, rows, x.__getitem__)
        gradient = jax.grad(lambda w, x: jnp.mean(ops.scale(x, w) ** 2))
        step = jax.jit(lambda w, x: w - 0.1 * gradient(w, x))
        assert "all-gather" not in step.lower(weight, x).compile().as_text()
        for _ in range(3):
            weight = step(weight, x)
        rates = jax.make_array_from_callback((8,), rows, np.arange(8, dtype="f").__getitem__)
        try:
            jax.jit(lambda x, rates: ops.step(x, rates).members)(x, rates).block_until_ready()
        except jax.errors.JaxRuntimeError as error:
            print(error)
        print(json.dumps(weight.addressable_data(0).tolist()))
    """
    x, weight = floats(8, 6), floats(6)
    np.savez(tmp_path / "inputs", x=x, weight=weight)
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    env = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    env |= {"FERRULE_CACHE_DIR": str(tmp_path / "cache"), "JAX_PLATFORMS": "cpu"}
    command = [*python_command(code), SOURCE, tmp_path / "inputs.npz", address]
    workers = [
        subprocess.Popen([*command, str(i)], env=env, stdout=subprocess.PIPE, text=True)
        for i in range(2)
    ]
    try:
        outputs = [worker.communicate(timeout=240)[0] for worker in workers]
    finally:
        for worker in workers:
            worker.kill()
    assert [worker.returncode for worker in workers] == [0, 0]
    assert "step: the rate must not be zero" in outputs[0]
    assert "an op failed on a device of another process" in outputs[1]

    for _ in range(3):
        weight = weight - 0.1 * jax.grad(loss, 1)(scale_jnp, weight, x)
    for output in outputs:
        assert_close(np.array(json.loads(output.splitlines()[-1])), weight, tolerance=1e-4)
