"""Effects on a JAX whose private parts have changed, and JAX beside Ferrule's amendments."""

import textwrap
from pathlib import Path

import jax
import pytest

import ferrule
from processes import run_python

HEAD = """
import jax, jax.numpy as jnp, ferrule
from jax import lax

seen = []

@ferrule.callback(x=ferrule.In(), effect=True)
def record(x):
    seen.append(float(x))

@ferrule.callback(x=ferrule.In(), y=ferrule.Out())
def twice(x, y):
    y[...] = 2 * x
"""

# Each is a JAX in which an amendment is installed as ever, but no longer acts, or cannot be.
CHANGES = {
    "branch that a member takes": """
        class Deaf(dict):
            def __setitem__(self, primitive, rule):
                pass
        import jax.interpreters.batching as public
        public.fancy_primitive_batchers = Deaf(public.fancy_primitive_batchers)
        """,
    "while_loop under jax.checkpoint": """
        from jax._src.interpreters import partial_eval
        from jax.extend.core.primitives import while_p
        class Deaf(dict):
            def __setitem__(self, primitive, rule):
                if primitive is not while_p:
                    super().__setitem__(primitive, rule)
        rules = partial_eval.partial_eval_jaxpr_custom_rules
        partial_eval.partial_eval_jaxpr_custom_rules = Deaf(rules)
        """,
    "program order": """
        from jax._src import effects
        del effects.shardable_ordered_effects
        """,
}


def run(*parts, arguments=()):
    return run_python("\n".join(map(textwrap.dedent, parts)), *arguments).stdout


@pytest.mark.parametrize("promise", CHANGES)
def test_an_amendment_that_does_not_act_fails_effects_and_no_other_op(promise):
    check = """
        for _ in range(2):
            try:
                record(1.0)
            except RuntimeError as error:
                print(error)
        assert seen == [] and twice(2.0) == 4
        """
    first, second = run(CHANGES[promise], HEAD, check).splitlines()
    assert first == second
    assert first.startswith(f"record: with JAX {jax.__version__}, ")
    assert promise in first and "pip install --upgrade ferrule" in first


def test_programs_without_an_effect_of_ferrules_are_lowered_as_before():
    check = """
        def programs():
            def step(x):
                jax.debug.print("{}", 7)
                return jnp.sin(x)

            def scan(x):
                return lax.scan(lambda c, _: (step(c) * jnp.exp(x), None), x, length=3)[0]

            def loop(x):
                return lax.while_loop(lambda x: x > 0, step, x)

            def foreign(x):
                return jax.ffi.ffi_call("foreign", x)(x)

            yield jax.grad(scan)
            yield jax.grad(jax.checkpoint(scan))
            yield lambda x: jax.linearize(jax.checkpoint(loop), x)[1](x)
            yield lambda x: jax.linearize(loop, x)[1](x)
            yield lambda x: jax.vmap(loop)(jnp.full(2, x))
            yield lambda x: jax.vmap(lambda x: lax.cond(x > 0, step, jnp.cos, x))(jnp.full(2, x))
            yield foreign

        def texts():
            return [jax.jit(f).lower(jnp.float32(1)).as_text() for f in programs()]

        before = texts()
        record(1.0)
        ferrule.register_callback("own", print)
        jax.clear_caches()
        print(len(before), texts() == before)
        """
    assert run(HEAD, check) == "7 True\n"


def test_the_barrier_treats_the_failure_of_another_effect_as_before():
    check = """
        from jax.experimental import io_callback

        def outcomes():
            def attempt(action):
                try:
                    action()
                except Exception:
                    return "raises"
                return "passes"

            def fail(x):
                raise ValueError

            slow = jax.jit(lambda a: io_callback(fail, None, (a @ a)[0, 0], ordered=True))
            found = [attempt(lambda: slow(jnp.eye(500)) or jax.effects_barrier())]
            found += [attempt(jax.effects_barrier), attempt(jax.effects_barrier)]
            jax._src.dispatch.runtime_tokens.clear()
            return found

        before = outcomes()
        record(1.0)
        print(before[0], outcomes() == before)
        """
    assert run(HEAD, check) == "raises True\n"


@pytest.mark.parametrize(
    "first_use",
    [
        "with jax.disable_jit(): record(1.0)",
        "with jax.checking_leaks(), jax.numpy_dtype_promotion('strict'): jax.jit(record)(1.0)",
        "with jax.enable_x64(): jax.grad(lambda x: record(x) or x)(1.0)",
        "jax.shard_map(record, mesh=jax.make_mesh((1,), ('x',)), in_specs=jax.P(), out_specs=None)"
        "(jnp.float32(1))",
        "jax.config.update('jax_scan3', True); record(1.0)",
    ],
    ids=["disable_jit", "strict", "x64", "shard_map", "scan3"],
)
def test_the_trials_pass_wherever_the_first_effect_is(first_use):
    assert run(HEAD, first_use, "jax.effects_barrier(); print(seen)") == "[1.0]\n"


def test_a_stored_effect_is_protected_in_a_process_that_traces_none(tmp_path):
    source, stored = Path(__file__).with_name("effects.cc"), tmp_path / "program"
    ops = ferrule.load(source)
    say = jax.jit(lambda x: ops.say(x, word="step"))
    stored.write_bytes(ferrule.export(say)(1.0).serialize())
    check = """
        import pathlib, sys, jax, ferrule
        ops = ferrule.load(sys.argv[1])
        say = jax.export.deserialize(bytearray(pathlib.Path(sys.argv[2]).read_bytes())).call
        def loop(x):
            return jax.lax.scan(lambda c, _: (say(1.0) or c * x, None), x, length=3)[0]
        jax.grad(loop)(2.0)
        jax.effects_barrier()
        """
    assert run(check, arguments=(source, stored)) == "step 1\n" * 3
