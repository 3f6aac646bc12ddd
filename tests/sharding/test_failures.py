"""A failure on one shard is raised on every device, and the next call is clean."""

import json
from pathlib import Path

import pytest

from processes import run_python

SCRIPT = Path(__file__).with_name("failing.py")
OF_KERNELS = [
    *("sum", "gradient", "later collective", "unrelated collective", "later program", "loop"),
    *("shard_map", "shard_map gradient", "shard_map branch", "stored", "stored shard_map"),
    "effect",
]
OF_CALLBACKS = ["callback", "registered callback"]


def run(*names):
    code = f"import runpy; runpy.run_path({str(SCRIPT)!r}, run_name='__main__')"
    return json.loads(run_python(code, *names, env={"JAX_PLATFORMS": "cpu"}).stdout)


def test_the_error_reaches_python_and_no_effect_sees_the_failed_result():
    found, recorded = run(*OF_KERNELS, *OF_CALLBACKS)
    for name, (error, total) in found.items():
        cause = "step: the rate must not be zero" if name in OF_KERNELS else "ZeroDivisionError"
        assert cause in str(error), name
        assert total == pytest.approx(8), name
    assert (list(found), recorded) == ([*OF_KERNELS, *OF_CALLBACKS], [8])


def test_a_loop_that_never_ends_on_a_failed_result_is_stopped():
    found, _ = run("endless loop")
    error, total = found["endless loop"]
    assert ("the rate must not be zero" in error, total) == (True, 8)


def test_a_long_queue_of_programs_does_not_stall():
    """XLA then lacks the threads to run one program on all devices at once."""
    code = """
        import sys, jax, numpy as np, ferrule
        jax.config.update("jax_num_cpu_devices", 8)
        rows = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), "a"), jax.P("a"))
        x = jax.device_put(np.ones((20000, 16), "f"), rows)
        scale = ferrule.load(sys.argv[1]).scale
        program = jax.jit(lambda x: scale(jax.numpy.cos(x - 1), np.ones(16, "f")).max(1))
        print({float(np.max(np.asarray(y))) for y in [program(x) for _ in range(200)]})
    """
    done = run_python(code, SCRIPT.with_name("ops.cc"), env={"JAX_PLATFORMS": "cpu"}, one_core=True)
    assert done.stdout == "{17.0}\n"
