"""An op inside a Flax NNX module."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import ferrule

SOURCE = """using namespace ferrule;
FERRULE_FUNCTION void smooth(In<float> x, InOut<float> level, Out<float> surprise, float rate) {
  surprise = x - level;
  level += rate * surprise;
}
"""


def twin(x, level, *, rate):
    return level + rate * (x - level), x - level


class Tracker(nnx.Module):
    def __init__(self, op):
        self.op = op
        self.level = nnx.Variable(jnp.zeros((2, 3)))

    def __call__(self, x):
        self.level[...], surprise = self.op(x, self.level[...], rate=0.25)
        return surprise


class Model(nnx.Module):
    def __init__(self, op):
        self.linear = nnx.Linear(4, 3, rngs=nnx.Rngs(0))
        self.tracker = Tracker(op)

    def __call__(self, x):
        return jnp.tanh(self.tracker(self.linear(x)))


@pytest.mark.parametrize("step", [Model.__call__, nnx.jit(Model.__call__)], ids=["eager", "jit"])
def test_outputs_and_carry_equal_those_of_a_twin_in_jax_numpy(step):
    model, expected = Model(ferrule.load_inline(SOURCE).smooth), Model(twin)
    for x in jax.random.normal(jax.random.key(0), (5, 2, 4)):
        np.testing.assert_allclose(step(model, x), expected(x), atol=1e-6)
        np.testing.assert_allclose(model.tracker.level[...], expected.tracker.level[...], atol=1e-6)
    assert np.abs(model.tracker.level[...]).min() > 0
