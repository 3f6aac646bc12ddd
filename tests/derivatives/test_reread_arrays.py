"""An array that a nest of loops reads many times, and a later step overwrites, is recorded once."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ferrule
from derivative_cases import assert_close, gradients

SOURCE = """
using namespace ferrule;
template <class T>
FERRULE_KERNEL void rnn(In<T, "t,d"> x, In<T, "d,d"> w, Scratch<T, "d"> next, Out<T, "d"> h) {
  const int d = h.size();
  for (int64_t t = 0; t < x.shape(0); ++t) {
    for (int i = 0; i < d; ++i) {
      T sum = x(t, i);
      for (int j = 0; j < d; ++j) sum += w(i, j) * h(j);
      next(i) = tanh(sum);
    }
    for (int i = 0; i < d; ++i) h(i) = next(i);
  }
}
template <class T>
FERRULE_KERNEL void team_rnn(Team team, In<T, "t,d"> x, In<T, "d,d"> w, Scratch<T, "d"> next,
                             Out<T, "d"> h) {
  for (int64_t t = 0; t < x.shape(0); ++t) {
    team.for_each(h.size(), [&](int64_t i) {
      T sum = x(t, i);
      for (int64_t j = 0; j < h.size(); ++j) sum += w(i, j) * h(j);
      next(i) = tanh(sum);
    });
    team.for_each(h.size(), [&](int64_t i) { h(i) = next(i); });
  }
}
"""


def twin(x, w):
    def step(h, now):
        return jnp.tanh(now + h @ w.T), None

    return jax.lax.scan(step, jnp.zeros_like(x[:, 0]), x.swapaxes(0, 1))[0]


def inputs(members, steps, width):
    random = np.random.default_rng(0)
    return [random.normal(size=(members, steps, width)), random.normal(size=(width, width)) / width]


@pytest.mark.simulated
@pytest.mark.parametrize("name", ["rnn", "team_rnn"])
@pytest.mark.parametrize("sizes", [(3, 4, 7), (70, 100, 20)], ids=["small", "large"])
def test_the_gradient_is_that_of_a_scan(platform, name, sizes):
    op = getattr(ferrule.load_inline(SOURCE, simulate_cuda=platform == "simulator"), name)
    assert_close(gradients(op, inputs(*sizes)), gradients(twin, inputs(*sizes)))


def test_the_tape_grows_with_the_state_and_not_with_the_matrix():
    op = ferrule.load_inline(SOURCE, simulate_cuda=True).rnn
    x, w = inputs(1, 50, 200)
    with jax.default_device("cpu"):
        text = jax.jit(lambda *a: gradients(op, a)).lower(x, w).as_text()
    assert x.nbytes < max(map(int, re.findall(r"(\d+)xui8>", text))) < 4 * x.nbytes
