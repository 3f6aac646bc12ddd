"""Programs in which one of four shards fails. Run as a script, as XLA may end the process."""

import contextlib
import json
import sys
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import ferrule

jax.config.update("jax_num_cpu_devices", 4)
ops = ferrule.load(Path(__file__).with_name("ops.cc"))
mesh = jax.make_mesh((4,), ("a",), (jax.sharding.AxisType.Auto,), devices=jax.devices("cpu"))
by_row = jax.NamedSharding(mesh, jax.P("a"))
mapped = partial(jax.shard_map, mesh=mesh, in_specs=jax.P("a"), out_specs=jax.P())
recorded = []


@ferrule.callback(x=ferrule.In(), y=ferrule.Out())
def reciprocal(x, y):
    y[...] = 1 / float(x)


@ferrule.callback(x=ferrule.In(), effect=True)
def record(x):
    recorded.append(float(x))


def foreign(inputs, outputs, attrs, ctx):
    outputs[0][...] = [1 / float(x) for x in inputs[0]]


ferrule.register_callback("reciprocals", foreign)


def of_foreign(rate):
    return jax.lax.psum(jax.ffi.ffi_call("reciprocals", jax.typeof(rate))(rate).sum(), "a")


def moved(rate):
    """The sum of the rates, none of which may be zero."""
    return ops.step(jnp.ones_like(rate)[:, None], rate).moved


def changes(rate):
    return ops.step(jnp.ones_like(rate)[:, None], rate).state - 1


def manual(rate):
    return mapped(lambda rate: jax.lax.psum(moved(rate), "a"))(rate)


def on_one_device(rate):
    def own(rate):
        return jax.lax.cond(jax.lax.axis_index("a") == 2, moved, jnp.sum, rate)

    return mapped(lambda rate: jax.lax.psum(own(rate), "a"))(rate)


def with_effect(rate):
    record(total := moved(rate))
    return total


def stored(function):
    exported = ferrule.export(jax.jit(function))(jax.ShapeDtypeStruct((8,), "f", sharding=by_row))
    return jax.export.deserialize(exported.serialize()).call


def until_eight(rate):
    """Never ends if a failed call gives NaN."""
    return jax.lax.while_loop(lambda x: ~(x >= 8), lambda x: x + moved(rate * (x * 0 + 1)), 0.0)


# Each gives 8 for eight rates of 1.
PROGRAMS = {
    "sum": jax.jit(moved),
    "gradient": jax.jit(lambda rate: jax.grad(lambda s: moved(s * rate))(1.0)),
    "later collective": jax.jit(lambda rate: changes(rate).sum()),
    "unrelated collective": jax.jit(lambda rate: (jnp.cos(rate * 0).sum(), changes(rate))),
    "later program": lambda rate: changes(rate).sum(),
    "loop": jax.jit(lambda rate: jax.lax.map(lambda s: moved(s * rate), jnp.ones(3)).mean()),
    "shard_map": jax.jit(manual),
    "shard_map gradient": jax.jit(lambda rate: jax.grad(lambda s: manual(s * rate))(1.0)),
    "shard_map branch": jax.jit(on_one_device),
    "stored": jax.jit(lambda rate, call=stored(changes): call(rate).sum()),  # noqa: B008
    "stored shard_map": jax.jit(stored(manual)),
    "callback": jax.jit(lambda rate: reciprocal(rate).sum()),
    "registered callback": jax.jit(mapped(of_foreign)),
    "effect": jax.jit(with_effect),
    "endless loop": jax.jit(until_eight),
}


def outcome(program, rates):
    """As the first device has it, which is not the one that fails."""
    try:
        result = program(jax.device_put(np.float32(rates), by_row))
        return float(jax.tree.leaves(result)[0].addressable_data(0))
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        with contextlib.suppress(jax.errors.JaxRuntimeError):
            jax.effects_barrier()  # Later effects fail until it has raised.
        return str(error)


if __name__ == "__main__":
    good, bad = [1] * 8, [1, 1, 1, 1, 1, 0, 1, 1]
    found = {name: [outcome(PROGRAMS[name], x) for x in (bad, good)] for name in sys.argv[1:]}
    print(json.dumps([found, recorded]))
