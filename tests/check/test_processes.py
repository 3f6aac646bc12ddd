"""Checks that need a process of their own: early registrations and several devices."""

from pathlib import Path

from check import more_cases
from faults.loading import build
from processes import run_python

PRELUDE = """
import ctypes, sys
import jax, numpy as np
library = ctypes.CDLL(sys.argv[1])
x = np.arange(1, 9, dtype=np.float32)

def register(name, symbol=None):
    jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(library[symbol or name]))

def op(name, **options):
    return lambda x: jax.ffi.ffi_call(name, jax.typeof(x), **options)(x)

def kinds(report):
    assert not report.unchecked, report
    return [finding.kind for finding in report.findings]
"""


def run(code, **options):
    library = build(more_cases.SOURCE, *more_cases.FLAGS)
    return run_python(PRELUDE + code, library, cwd=Path(__file__).parent, **options)


def test_bad_registrations_say_which_mistake_was_made():
    run("""
register("plain", "PlainFunction")
register("future", "FromTheFuture")
register("Twice")
import ferrule

for name, words in [("plain", "plain function"), ("future", "FFI version 0.99")]:
    report = ferrule.check(op(name), x)
    assert kinds(report) == ["crash"] and words in report.findings[0].message, report

# Once the backend is up, XLA refuses at once. A library may swallow that error.
try:
    register("FromTheFuture")
except jax.errors.JaxRuntimeError:
    pass
report = ferrule.check(op("FromTheFuture"), x)
assert not report.ok and "FFI version" in report.unchecked[0].reason, report

def registers_as_it_goes(x):
    register("lazy", "PlainFunction")
    return op("lazy")(x)
assert "plain function" in ferrule.check(registers_as_it_goes, x).findings[0].message

ferrule.check(op("Twice"), x).assert_ok()
assert (op("Twice")(x) == 2 * x).all()
""")


def test_shard_map_and_sharded_jit_on_several_devices_and_one_core():
    code = """
jax.config.update("jax_num_cpu_devices", 4)
import ferrule
for name in ("Twice", "BackwardDiff", "Abort", "PrintAndPass"):
    register(name)
mesh = jax.make_mesh((4,), ("i",), axis_types=(jax.sharding.AxisType.Auto,))

def mapped(fn):
    body = lambda x: jax.lax.psum(fn(x), "i")
    return jax.shard_map(body, mesh=mesh, in_specs=jax.P("i"), out_specs=jax.P())

def scaled_back(factor):
    fn = jax.custom_vjp(op("Twice"))
    fn.defvjp(lambda x: (fn(x), None), lambda _, g: (factor * op("Twice")(g),))
    return fn

summed = lambda x: 2 * x.reshape(4, 2).sum(axis=0)
assert kinds(ferrule.check(mapped(scaled_back(1)), x, reference=summed)) == []
assert kinds(ferrule.check(mapped(op("BackwardDiff")), x)) == ["out-of-bounds"]
assert kinds(ferrule.check(mapped(op("Abort")), x)) == ["crash"]

with jax.set_mesh(jax.make_mesh((4,), ("j",), axis_types=(jax.sharding.AxisType.Explicit,))):
    explicit = jax.shard_map(scaled_back(3), out_specs=jax.P("j"))
    assert kinds(ferrule.check(explicit, jax.device_put(x, jax.P("j")))) == ["wrong-gradient"]

sharded = jax.device_put(x, jax.NamedSharding(mesh, jax.P("i")))
report = ferrule.check(scaled_back(3), sharded, reference=lambda x: 2 * x)
assert kinds(report) == ["wrong-gradient"]
dead = lambda x: (op("PrintAndPass")(x), jax.debug.print("{}", x), x + 1)[2]
assert kinds(ferrule.check(dead, sharded)) == ["effect-dropped"]

# Partitioners make their calls inside XLA. Were this one to run here, the process would end.
from jax.experimental.custom_partitioning import custom_partitioning
split = custom_partitioning(op("Abort"))
rule = lambda mesh, args, result: (mesh, op("Abort"), args[0].sharding, (args[0].sharding,))
split.def_partition(rule, sharding_rule="i -> i")
assert kinds(ferrule.check(split, sharded)) == ["crash"]

@ferrule.callback(x=ferrule.In(), total=ferrule.Sum("1"))
def add(x, total):
    total += x
add_up = lambda x: add(x, total=x[:1])
report = ferrule.check(add_up, sharded, reference=lambda x: x[:1] + x.sum())
assert report.ok and report.targets == ["add"], report
"""
    run(code, one_core=True)
