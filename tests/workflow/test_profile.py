"""A profile names each op, and tells a gradient from a value."""

import re

import jax
import jax.numpy as jnp

import ferrule

SOURCE = "FERRULE_KERNEL void ripple(ferrule::In<float> x, ferrule::Out<float> y) { y = x * x; }"


def test_the_hlo_and_a_trace_name_the_value_and_each_derivative(tmp_path):
    ripple, x = ferrule.load_inline(SOURCE).ripple, jnp.ones(4)

    @jax.jit
    def run(x):
        return jax.jvp(ripple, (x,), (x,)), jax.grad(lambda x: ripple(x).sum())(x)

    names = {"ripple", "ripple_jvp", "ripple_vjp"}
    assert (
        set(re.findall(r"%(\w+)[.\d]* = \S+ custom-call", run.lower(x).compile().as_text()))
        == names
    )
    with jax.profiler.trace(tmp_path):
        jax.block_until_ready(run(x))
    (path,) = tmp_path.rglob("*.xplane.pb")
    planes = jax.profiler.ProfileData.from_file(str(path)).planes
    events = (event for plane in planes for line in plane.lines for event in line.events)
    assert names <= {event.name.partition(".")[0] for event in events}
