"""What needs a process of its own: one core, several devices, export, and Python's exit."""

import jax
import numpy as np

import ferrule
from processes import run_python

PRELUDE = """
import sys, threading, time
import jax, jax.numpy as jnp, numpy as np
import ferrule

big = np.ones((300, 300), np.float32)

def program(name, fn, **options):
    # The matmul makes the program run on one of XLA's threads.
    ferrule.register_callback(name, fn)
    return jax.jit(lambda x: jax.ffi.ffi_call(name, big, **options)(x @ x))
"""


def test_a_callback_that_calls_jax_fails_clearly_on_one_core():
    code = """
square = jax.jit(lambda x: x @ x)
compiled = square.lower(big).compile()
weights = jnp.asarray(big)
attempts = {
    "eager": lambda: weights @ weights,
    "jitted": lambda: square(big),
    "compiled": lambda: compiled(weights),
    "transfer": lambda: jax.device_put(big),
    "convert": lambda: jnp.asarray(big),
    "grad": lambda: jax.grad(jax.nn.relu)(1.0),
}
for name, attempt in attempts.items():
    jax.block_until_ready([attempt(), attempt()])  # Fills the caches that bypass Python.
    try:
        program("nested", lambda *args: np.asarray(attempt()).fill(0))(big).block_until_ready()
    except jax.errors.JaxRuntimeError as error:
        assert "cannot compute with JAX" in str(error).splitlines()[0], error
        print(name)

def read(inputs, outputs, attrs, ctx):
    outputs[0][...] = inputs[0] * np.asarray(weights)

assert (program("nested", read)(big) == 300).all()
"""
    done = run_python(PRELUDE + code, one_core=True, timeout=120)
    assert done.stdout.split() == ["eager", "jitted", "compiled", "transfer", "convert", "grad"]


def test_exit_is_clean_and_runs_pending_effects_while_callbacks_are_in_flight():
    code = """
def slow(inputs, outputs, attrs, ctx):
    time.sleep(0.2)
    print("effect", flush=True)

busy = program("busy", lambda *args: time.sleep(0.001))
busy(big).block_until_ready()
program("slow", slow, has_side_effect=True)(big)
for _ in range(8):
    busy(big)
"""
    early_hook = (
        "import atexit\n"
        "fill = lambda inputs, outputs, attrs, ctx: outputs[0].fill(3)\n"
        "atexit.register(lambda: print(program('late', fill)(big)[0, 0]))"
    )
    done = run_python(early_hook + PRELUDE + code, timeout=120)
    assert (done.stdout.split(), done.stderr) == (["effect", "3.0"], "")


def test_calls_know_their_device_and_overlap_and_shard_across_devices():
    code = """
ferrule.register_callback("where", lambda i, o, a, ctx: o[0].fill(ctx.device))
assert "warp" not in sys.modules
jax.config.update("jax_num_cpu_devices", 3)  # Refused once a backend has started.
where = jax.jit(lambda x: jax.ffi.ffi_call("where", np.int32(0))(x))
with jax.default_device(jax.devices()[1]):
    print(*(where(jax.device_put(0, device)) for device in jax.devices()))

# XLA runs one program at a time on each device; with a lock of ours these would never meet.
both_inside = threading.Barrier(2, timeout=30)
meet = program("meet", lambda i, o, a, ctx: o[0].fill(both_inside.wait()))
results = [meet(jax.device_put(big, device)) for device in jax.devices()[:2]]
assert {int(result[0, 0]) for result in results} == {0, 1}

@ferrule.callback(x=ferrule.In("n"), device=ferrule.Out(), total=ferrule.Sum("n"))
def add_up(x, device, total, ctx):
    device[...] = ctx.device
    total += x

rows = np.arange(12, dtype=np.float32).reshape(6, 2)
mesh = jax.make_mesh((3,), ("rows",), (jax.sharding.AxisType.Auto,))
sharded = jax.device_put(rows, jax.NamedSharding(mesh, jax.P("rows")))
assert "all-gather" not in jax.jit(add_up).lower(sharded).compile().as_text()
device, total = jax.jit(add_up)(sharded)
assert (device.tolist(), total.tolist()) == ([0, 0, 1, 1, 2, 2], rows.sum(0).tolist())
"""
    assert run_python(PRELUDE + code).stdout.split() == ["0", "1", "2"]


SHIFT = """
import jax, numpy as np, ferrule

@ferrule.callback(x=ferrule.In("n"), y=ferrule.Out("n"))
def shift(x, y, by=(1, "left")):
    y[...] = np.roll(x, by[0] * (-1 if by[1] == "left" else 1))
"""


def test_an_exported_program_runs_where_the_callback_is_declared_again(tmp_path):
    declared = {"__name__": "__main__"}
    exec(SHIFT, declared)
    shift = declared["shift"]
    shift(np.ones(3), by=(5, "left"))  # This process's history must not show in the program.
    both = jax.jit(lambda x: (shift(x), shift(x, by=(2, "right"))))
    any_length = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), np.float32)
    path = tmp_path / "program"
    path.write_bytes(ferrule.export(both)(any_length).serialize())
    code = """
import sys
program, x = jax.export.deserialize(bytearray(open(sys.argv[1], "rb").read())), np.arange(4.0)
try:
    jax.block_until_ready(program.call(x))
except jax.errors.JaxRuntimeError as error:
    assert "first call or trace the callback with that value" in str(error)
    jax.eval_shape(lambda: shift(x, by=(2, "right")))
    print(np.array(program.call(x), int).tolist())
"""
    assert run_python(SHIFT + code, path).stdout.strip() == "[[1, 2, 3, 0], [2, 3, 0, 1]]"
