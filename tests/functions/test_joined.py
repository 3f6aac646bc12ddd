"""A function in a C++ file and its namesake in a CUDA file are one op."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ferrule
from ferrule._build import toolchain

CPU = """using namespace ferrule;
FERRULE_FUNCTION void twice(In<float, "n"> x, Out<float, "m"> y, int k = 2) {
  for (int64_t i = 0; i < y.size(); ++i) y(i) = k * x(i);
}
FERRULE_FUNCTION void only_cpu(Out<float> y) { y = 1; }
"""
CUDA = """using namespace ferrule;
FERRULE_FUNCTION void twice(Context& ctx, Scratch<float, "m"> work, In<float, "n"> x,
                            Out<float, "m"> y, int k = 2) {}
FERRULE_FUNCTION void only_cuda(Out<float> y) {}
"""


@pytest.fixture
def load_pair(tmp_path_factory, monkeypatch):
    monkeypatch.setattr(toolchain, "find_nvcc", lambda: None)  # A machine without CUDA.
    folder = tmp_path_factory.getbasetemp()

    def load(cuda):
        (folder / "pair.cc").write_text(CPU)
        (folder / "pair.cu").write_text(cuda)
        return ferrule.load(folder / "pair.cu", folder / "pair.cc")

    return load


def test_the_cpu_runs_its_own_part(load_pair):
    twice = pickle.loads(pickle.dumps(load_pair(CUDA).twice))
    np.testing.assert_array_equal(twice(jnp.arange(4.0), m=3), [0, 2, 4])


def test_a_missing_platform_is_an_error_when_the_call_is_lowered(load_pair):
    ops = load_pair(CUDA)
    with pytest.raises(NotImplementedError, match=r"only_cuda: is called on cpu.* \.cc file"):
        ops.only_cuda()
    with pytest.raises(NotImplementedError, match=r"only_cpu: is called on cuda.* \.cu file"):
        jax.jit(ops.only_cpu).trace().lower(lowering_platforms=("cuda",))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "k = 2",
            "k = 3",
            r"pair.cu:2: twice has `int32 k = 3` where .*pair.cc:2 has `int32 k = 2`",
        ),
        ('"n"> x', '"...,n"> x', r'has `In<float32, "...,n"> x` where'),
        ('"m"> work', '"q"> work', "has the dim q where .* has nothing more"),
        ("FUNCTION void twice", "EFFECT void twice", "has FERRULE_EFFECT where"),
    ],
)
def test_namesakes_that_a_caller_could_tell_apart_are_refused(load_pair, old, new, message):
    with pytest.raises(ferrule.CompileError, match=message):
        load_pair(CUDA.replace(old, new))
