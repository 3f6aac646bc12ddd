"""A Sum that keeps its largest term, which `Max` and `Min` are built on."""

import dataclasses
import functools
from pathlib import Path
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import ferrule
from ferrule._native import host_ops
from ferrule._native.definition import NativeDefinition

SOURCE = Path(__file__).parent / "maxima.cc"
AS_WRITTEN = ["-fsanitize=unreachable", "-fsanitize-undefined-trap-on-error"]


def mark(signature):
    params = tuple(
        dataclasses.replace(p, maximum=True) if p.name.startswith("top") else p
        for p in signature.params
    )
    return dataclasses.replace(signature, params=params)


def marked(load, name, **options):
    def start(self, source, signature, plain=NativeDefinition.__init__):
        plain(self, source, mark(signature))

    with mock.patch.object(NativeDefinition, "__init__", start):
        return getattr(load(SOURCE, **options), name)


def draw(shape, dtype=np.uint32):
    return np.random.default_rng(0).integers(0, np.iinfo(dtype).max, shape, dtype)


def assert_scattered(got, bins, bits, start):
    top = start.copy()
    np.maximum.at(top, bins, bits)
    counts = np.bincount(bins, minlength=len(top))
    jax.tree.map(np.testing.assert_array_equal, tuple(got), (top, bits.max(), counts))


@pytest.mark.simulated
@pytest.mark.parametrize(
    ("dtype", "count", "flags"),
    [(np.uint32, 301, []), (np.uint64, 140_001, []), (np.uint32, 140_001, AS_WRITTEN)],
)
def test_a_scatter_keeps_the_largest_of_its_terms_and_its_start(load, dtype, count, flags):
    bins, bits = np.int32(draw(count, np.uint16) % 97), draw(count, dtype)
    start = np.where(np.arange(99) % 2, dtype(np.iinfo(dtype).max), dtype(5))
    with jax.enable_x64(True):
        got = marked(load, "scatter", cxx_flags=flags)(bins, bits, top=start)
    assert_scattered(got, bins, bits, start)


@pytest.mark.simulated
@pytest.mark.parametrize("setting", ["1", "always"])
def test_every_pattern_of_access(load, monkeypatch, setting):
    monkeypatch.setenv("FERRULE_LANES", setting)
    a, start = draw((1030, 132)), draw((1030, 132))[::-1]
    got = marked(load, "table", defines={"SETTING": setting})(a, top_of_cell=start)
    pairs = np.maximum(np.append(a[:, 0], 0), np.append(0, a[:, 0]))
    wanted = (np.delete(a, 1, 1).max(1), a.max(0), np.maximum(a, start), pairs)
    jax.tree.map(np.testing.assert_array_equal, tuple(got), wanted)


@pytest.mark.simulated
def test_teams_share_an_array_or_have_their_own_under_vmap(load):
    op, a = marked(load, "rows"), draw((2, 520, 256))
    jax.tree.map(np.testing.assert_array_equal, tuple(op(a)), (a.max((0, 1)), a.max()))
    jax.tree.map(np.testing.assert_array_equal, tuple(jax.vmap(op)(a)), (a.max(1), a.max((1, 2))))


def test_shards_give_the_largest_of_their_parts():
    sharding = NamedSharding(Mesh(jax.devices("cpu"), "x"), PartitionSpec("x"))
    bins, bits, start = np.arange(64, dtype=np.int32) % 5, draw(64), draw(7)[::-1]
    op = functools.partial(marked(ferrule.load, "scatter"), top=start)
    program = jax.jit(op, in_shardings=(sharding, sharding))
    assert "all-gather" not in program.lower(bins, bits).compile().as_text()
    assert_scattered(program(bins, bits), bins, bits, start)


def test_a_derivative_passes_it_by(load):
    op, x = marked(load, "beside"), jnp.array([1.0, 3.0, 2.0])
    slope, top = jax.grad(lambda x: (op(x)[0].sum(), op(x)[1]), has_aux=True)(x)
    assert (slope.tolist(), top.view(np.float32)) == ([2, 6, 4], 3)


def test_the_parts_of_a_function_give_their_largest(monkeypatch):
    # A source's functions share a library, which is built from the source's own signatures.
    plain = host_ops.Definition
    monkeypatch.setattr(host_ops, "Definition", lambda op, identity: plain(mark(op), identity))
    bits = draw(1 << 20)
    np.testing.assert_array_equal(
        marked(ferrule.load, "in_parts")(bits), bits.reshape(-1, 2).max(0)
    )
