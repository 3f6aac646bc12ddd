"""Each form of parameter in a bundle, and as nvcc builds it."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ferrule
from bundling import build
from ferrule._build import toolchain

FOLDER = Path(__file__).parent
X = np.float32([0.5, -1, 2, 1.5, -3, 0.25])
POINTS, BINS = X.reshape(3, 2), np.int32([1, 0, 1])
BODIES = {
    "motion": {"place": POINTS, "speed": POINTS[::-1]},
    "fixed": BINS == 0,
    "mass": X[:3],
    "hits": BINS,
}


def collected(ops):
    def loss(x):
        return ops.extremes(x, BINS, n=2).top.sum() + ops.positive(x, cap=4).kept.items.sum()

    return jax.value_and_grad(loss)(X[:3]), ops.by_bin(POINTS, BINS, bins=2, cap=2)


def keywords(ops):
    shifted = ops.shift(X), jax.grad(lambda bias: ops.shift(X, bias, 2.0) @ X)(X)
    return shifted, ops.look(X, 7, mode="clamp", S="minus"), ops.pool(X, width=3)


def objects(ops):
    table = ops.table_of(X)
    return ops.scale(X, table=table), jax.grad(lambda x: ops.polynomial(x, table=table))(0.5)


def elements(ops):
    def height(dt):
        return ops.step_all(BODIES, dt).motion.place.sum()

    return jax.value_and_grad(height)(0.25), ops.pairs(POINTS), ops.step_on_host(BODIES, dt=0.5)


@pytest.mark.parametrize(
    ("name", "use"),
    [("collect", collected), ("keywords", keywords), ("objects", objects), ("elements", elements)],
)
def test_a_bundle_gives_what_its_source_does(name, use, tmp_path):
    source = FOLDER / f"{name}.cc"
    if name == "elements":  # Its last ops are there to be refused.
        text = source.read_text().partition("template <class T>\nstruct Computed")[0]
        (source := tmp_path / source.name).write_text(text)
    values = ["--values=N=2"] * (name == "elements")
    build(source, tmp_path / "out", "--cpu=baseline", "--types=float32", *values)
    with jax.default_device("cpu"):
        got, wanted = (jax.tree.leaves(use(ferrule.load(p))) for p in (tmp_path / "out", source))
    for each, other in zip(got, wanted, strict=True):
        np.testing.assert_allclose(each, other, rtol=1e-5, strict=True)


@pytest.mark.skipif(not toolchain.find_nvcc(), reason="nvcc is not installed")
def test_nvcc_builds_each_form_and_a_gradient():
    names = ("collect", "keywords", "elements", "random")
    ops = ferrule.load(*(FOLDER / f"{name}.cc" for name in names))

    def everything(x, key):
        return (
            ops.extremes(x, BINS, n=2),
            ops.by_bin(POINTS, BINS, bins=2, cap=2),
            ops.shift(x, None, 2.0),
            ops.look(x, 7, mode="clamp"),
            ops.draw(key, x[0], n=3),
            jax.value_and_grad(lambda dt: ops.step_all(BODIES, dt).motion.place.sum())(x[0]),
        )

    traced = jax.jit(everything).trace(jnp.ones(3), jax.random.key(0))
    text = traced.lower(lowering_platforms=("cuda",)).as_text(debug_info=True)
    for name in ("extremes", "by_bin", "shift", "look", "draw", "step_all", "step_all_vjp"):
        assert name in text
