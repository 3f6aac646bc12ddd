"""`@ferrule.callback(effect=True)`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ferrule
from ferrule import In

logged = []


@ferrule.callback(x=In(), effect=True)
def log(x):
    logged.append(x.item())


@pytest.fixture(autouse=True)
def empty_log():
    logged.clear()


def three_times(x):
    # The first value is ready last, and the other two calls are alike.
    log((jnp.ones((200, 200)) @ jnp.full((200, 200), x))[0, 0] / 200)
    log(x + 1)
    log(x + 1)
    return x * x


@pytest.mark.parametrize(
    "run",
    [
        three_times,
        jax.jit(three_times),
        lambda x: jax.lax.scan(lambda x, _: (three_times(x), None), x, length=1),
        lambda x: jax.lax.cond(x > 0, three_times, jnp.sin, x),
        jax.grad(three_times),
        jax.grad(jax.checkpoint(three_times)),
    ],
    ids=["eager", "jit", "scan", "cond", "grad", "checkpoint"],
)
def test_every_call_runs_once_in_program_order(run):
    run(jnp.float32(2))
    jax.effects_barrier()
    assert logged == [2, 3, 3]


def test_under_vmap_members_run_in_order():
    jax.vmap(log)(jnp.arange(4))
    jax.effects_barrier()
    assert logged == [0, 1, 2, 3]


def test_an_effect_on_the_whole_batch_runs_once_even_if_that_is_empty():
    note = ferrule.callback(x=In("..."), effect=True)(lambda x: logged.append(x.shape))
    for shape in [(2, 3), (0,)]:
        note(np.zeros(shape, np.float32))
    jax.effects_barrier()
    assert logged == [(6,), (0,)]


def test_an_effect_needs_no_arrays_and_its_return_value_is_ignored():
    say = ferrule.callback(effect=True)(lambda text: logged.append(text) or len(text))
    assert jax.jit(lambda: say(text="hello"))() is None
    jax.effects_barrier()
    assert logged == ["hello"]


def test_its_error_reaches_python_and_later_effects_still_run():
    divide = ferrule.callback(x=In(), effect=True)(lambda x: 1 // x.item())
    with pytest.raises(jax.errors.JaxRuntimeError, match="ZeroDivisionError"):
        divide(0)
        jax.effects_barrier()
    log(5)
    jax.effects_barrier()
    assert logged == [5]
