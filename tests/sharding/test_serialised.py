"""Compiled programs through `jax.experimental.serialize_executable`."""

import pickle
from pathlib import Path

import jax
import numpy as np
import pytest
from jax.experimental import serialize_executable

import ferrule
from arrays import assert_close, floats
from processes import run_python

SOURCE = Path(__file__).with_name("ops.cc")
X, WEIGHT = floats(8, 3), floats(3)


@pytest.fixture(scope="module")
def ops():
    return ferrule.load(SOURCE)


def twin(x, weight):
    return x * weight + x.sum(-1, keepdims=True)


def serialised(function, *arguments):
    return serialize_executable.serialize(jax.jit(function).lower(*arguments).compile())


def restored(stored, devices=1):
    cpus = jax.devices("cpu")[:devices]
    return serialize_executable.deserialize_and_load(*stored, "cpu", execution_devices=cpus)


def placed(x, devices=1):
    mesh = jax.sharding.Mesh(jax.devices("cpu")[:devices], ("x",))
    return jax.device_put(x, jax.NamedSharding(mesh, jax.P("x")))


@pytest.mark.parametrize("devices", [1, 4])
def test_a_kernel_and_its_gradient_survive(ops, devices):
    def step(op):
        return jax.value_and_grad(lambda x, weight: (op(x, weight) ** 2).sum(), 1)

    x = placed(X, devices)
    got = restored(serialised(step(ops.scale), x, WEIGHT), devices)(x, WEIGHT)
    for found, expected in zip(got, step(twin)(X, WEIGHT), strict=True):
        assert_close(found, expected)


def test_an_effect_survives():
    seen = []

    @ferrule.callback(x=ferrule.In("n"), effect=True)
    def record(x):
        seen.append(x.copy())

    restored(serialised(record, placed(WEIGHT)))(placed(WEIGHT))
    jax.effects_barrier()
    np.testing.assert_array_equal(seen, [WEIGHT])


def test_another_process_runs_it_once_it_has_loaded_the_op(ops, tmp_path):
    stored = tmp_path / "program"
    stored.write_bytes(pickle.dumps(serialised(ops.scale, placed(np.ones((2, 3), "f")), WEIGHT)))
    code = """
        import pickle, sys
        import numpy as np, ferrule
        from jax.experimental.serialize_executable import deserialize_and_load

        def run():
            program = deserialize_and_load(*pickle.load(open(sys.argv[1], "rb")), "cpu")
            print(program(np.ones((2, 3), "f"), np.full(3, 2, "f")).sum())

        try:
            run()
        except RuntimeError as error:
            print("not loaded" in str(error))
        ops = ferrule.load(sys.argv[2])
        run()
        """
    assert run_python(code, stored, SOURCE).stdout.split() == ["True", "30.0"]
