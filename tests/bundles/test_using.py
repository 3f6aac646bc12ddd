"""What the user of a bundle sees."""

import inspect
import pickle
import shutil

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ferrule
from bundling import read_manifest
from processes import run_python

RNG = np.random.default_rng(0)


@pytest.fixture(scope="module")
def ops(built):
    return ferrule.load(built[0])


def energy(x, weight):
    return (weight * x * x).sum(-1)


def test_ops_keep_their_signatures_and_docstrings(ops):
    assert dir(ops) == ["energy", "histogram", "record", "shift"]
    assert ops.energy.__doc__.startswith("Weighs the squares of a row.")
    assert str(inspect.signature(ops.record)) == "(x, *, path, limit=inf)"


@pytest.mark.parametrize(
    "shapes",
    [((5,), (5,)), ((0, 3), (3,)), ((4, 1, 3), (6, 3)), ((70_000, 2), (2,)), ((7,), (30_000, 7))],
)
def test_one_bundle_serves_every_shape_with_its_derivatives(ops, shapes):
    arguments = tuple(RNG.random(shape, np.float32) for shape in shapes)

    def everything(f):
        y, pull = jax.vjp(f, *arguments)
        return y, jax.jvp(f, arguments, arguments)[1], *pull(y)

    for got, expected in zip(everything(ops.energy), everything(energy), strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-3)


def test_values_and_compiled_defaults_are_stored(ops):
    assert ops.shift(jnp.int32(-1)) == (-1 << 4) & (2**31 - 1) // 2
    assert ops.shift(jnp.int32(64), Left=False) == 4


def test_functions_and_effects_run(ops, tmp_path):
    assert ops.histogram(jnp.array([[0, 3], [3, 3]]), k=2).tolist() == [1, 0, 0, 3]
    jax.jit(jax.vmap(lambda x: ops.record(x, path=str(tmp_path / "log"))))(jnp.arange(2.0))
    jax.effects_barrier()
    assert (tmp_path / "log").read_text() == "0 inf\n1 inf\n"


def test_what_was_not_built_is_named_with_the_remedy(ops):
    x = jnp.ones(3)
    with pytest.raises(TypeError, match=r"energy: T=float16 was not built.* T=float32,float16"):
        ops.energy(x.astype("float16"), x.astype("float16"))
    with pytest.raises(TypeError, match="shift: I=int8 was not built"):
        ops.shift(jnp.int8(1))
    with pytest.raises(ValueError, match=r"Bits=2 was not built.* Bits=4 with I=int32.*--values"):
        ops.shift(1, Bits=2)
    with pytest.raises(TypeError, match="energy: a derivative of order 2 was not built"):
        jax.hessian(ops.energy)(x, x)
    with pytest.raises(NotImplementedError, match=r"energy: is called on cuda.*--cuda"):
        ferrule.export(jax.jit(ops.energy), platforms=["cuda"])(x, x)


def test_a_bundle_takes_no_options(built):
    for options in ({"defines": ["N"]}, {"checked": True}):
        with pytest.raises(ValueError, match="a bundle is already built"):
            ferrule.load(built[0], **options)


def test_a_folder_that_is_no_bundle_is_refused(tmp_path):
    with pytest.raises(ferrule.CompileError, match="is a folder, but not a bundle"):
        ferrule.load(tmp_path)


def test_code_that_changes_after_loading_is_not_run(copy):
    ops = ferrule.load(copy)
    shutil.rmtree(copy / read_manifest(copy)["folder"])
    with pytest.raises(ferrule.CompileError, match="has changed since it was loaded"):
        ops.shift(1)


def test_an_export_runs_in_a_process_that_has_only_a_moved_bundle(built, copy, tmp_path):
    ops = ferrule.load(built[0])
    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, n"), "float32")
    step = jax.jit(jax.value_and_grad(lambda x: ops.energy(x, x[0]).sum()))
    (tmp_path / "step").write_bytes(ferrule.export(step)(shape).serialize())
    (tmp_path / "op").write_bytes(pickle.dumps(ops.shift))
    for path in (*copy.rglob("*"), copy):
        path.chmod(0o555)
    script = """
        import pickle, sys, jax, numpy as np, ferrule
        from jax._src import xla_bridge
        ferrule.load(sys.argv[1])
        assert not xla_bridge.backends_are_initialized()
        step = jax.export.deserialize(bytearray(open("step", "rb").read()))
        value, gradient = step.call(np.full((2, 3), 2, np.float32))
        print(value, gradient.tolist(), pickle.load(open("op", "rb"))(1))
    """
    bare = {"PATH": "", "CXX": "/absent", "FERRULE_CACHE_DIR": tmp_path / "cache"}
    hidden = built[0].rename(built[0].with_name("hidden"))
    try:
        done = run_python(script, copy, env=bare | {"FERRULE_CHECK": 1}, cwd=tmp_path)
    finally:
        hidden.rename(built[0])
    assert done.stdout.strip() == "48.0 [[16.0, 16.0, 16.0], [8.0, 8.0, 8.0]] 16"
    assert not (tmp_path / "cache").exists()
