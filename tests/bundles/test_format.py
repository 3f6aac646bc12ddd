"""The manifest: each version stays readable, and no damage to it gets past a clear error."""

import contextlib
import json
import shutil
from pathlib import Path

import jax
import jax.numpy as jnp
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ferrule
from bundling import MANIFEST, read_manifest, write_manifest

VERSION_1 = Path(__file__).with_name("version-1.json")
VERSION_2 = Path(__file__).with_name("version-2.json")


def test_version_2_is_still_what_is_written(built):
    """If this fails, the format has changed: raise its version, and keep reading this one."""
    written, pinned = read_manifest(built[0]), json.loads(VERSION_2.read_text())
    assert written.keys() == pinned.keys()
    for build in (each for op in written["ops"] + pinned["ops"] for each in op["builds"]):
        build["grain"] = type(build["grain"])  # The compiler's choice is no part of the format.
    for name in ("format", "version", "cuda", "ops"):
        assert written[name] == pinned[name]


def test_the_pinned_manifest_opens_todays_code(copy):
    today = read_manifest(copy)
    local = {name: today[name] for name in ("machine", "folder", "files")}
    write_manifest(copy, json.loads(VERSION_1.read_text()) | local | {"unknown": "is ignored"})
    assert jax.grad(ferrule.load(copy).energy)(jnp.ones(1), jnp.ones(1)).tolist() == [2]


@pytest.mark.parametrize("derivative", [jax.jacfwd, jax.jacrev])
def test_the_cuda_derivatives_of_version_1_are_refused_and_its_values_are_not(copy, derivative):
    """nvcc gave arrays of its dual numbers a stride of twice their `sizeof`."""
    today, document = read_manifest(copy), json.loads(VERSION_1.read_text())
    for op in document["ops"]:  # Lowering opens the code, and does not run it.
        op["builds"] += [each | {"target": "cuda"} for each in op["builds"]]
    write_manifest(copy, document | {name: today[name] for name in ("machine", "folder", "files")})
    energy, x = ferrule.load(copy).energy, jnp.ones(1)
    assert ferrule.export(jax.jit(energy), platforms=["cuda"])(x, x).platforms == ("cuda",)
    with pytest.raises(ferrule.CompileError, match=r"energy: nvcc miscompiled .* rebuild it"):
        ferrule.export(jax.jit(derivative(energy)), platforms=["cuda"])(x, x)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 3, "ops": None}, "newer than Ferrule: it has format version 3"),
        ({"machine": "linux-riscv128"}, "is for linux-riscv128, but this machine is"),
        ({"folder": "../elsewhere"}, r"damaged.*matching regex.*folder"),
        ({"files": {"../x.so": ""}}, r"damaged.*matching regex.*files"),
    ],
)
def test_a_manifest_that_cannot_be_used_says_why(copy, change, message):
    write_manifest(copy, read_manifest(copy) | change)
    with pytest.raises(ferrule.CompileError, match=message):
        ferrule.load(copy)


def test_code_for_other_buffers_is_not_called(copy):
    document = read_manifest(copy)
    for entry in document["ops"][0]["builds"]:
        entry["layout"] = entry["layout"].replace("x.gradient", "x.adjoint")
    write_manifest(copy, document)
    with pytest.raises(ferrule.CompileError, match="takes other buffers than this Ferrule passes"):
        jax.grad(ferrule.load(copy).energy)(jnp.ones(1), jnp.ones(1))


def test_damage_to_any_file_is_found_at_load(copy):
    for path in filter(Path.is_file, list(copy.rglob("*"))):
        whole = path.read_bytes()
        edited = whole.replace(b"1073741823", b"1073741824") if path.name == MANIFEST else b""
        for damaged in (whole[: len(whole) // 2], edited or whole[:-1] + b"?", b"[" * 100_000):
            path.write_bytes(damaged)
            with pytest.raises(ferrule.CompileError, match=f"is damaged.*{path.name}"):
                ferrule.load(copy)
        path.unlink()
        with pytest.raises(ferrule.CompileError, match=path.name):
            ferrule.load(copy)
        path.write_bytes(whole)


def places(node):
    """Each container in a JSON value, with each of its keys."""
    if isinstance(node, dict | list):
        for key in list(node) if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from places(node[key])


WORDS = [
    "",
    "T",
    "n",
    "x",
    "In",
    "Sum",
    "Index",
    "value",
    "type",
    "str",
    "bool",
    "cuda",
    "...",
    "\0",
]
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=9)
    | st.sampled_from([*WORDS, "n/0", "\ud800", "complex64", "__class__", 2**70]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(WORDS), inner),
    max_leaves=3,
)


@pytest.fixture(scope="module")
def scratch(built, tmp_path_factory):
    return shutil.copytree(built[0], tmp_path_factory.mktemp("fuzz") / "ops")


@settings(max_examples=300)
@given(random=st.randoms(use_true_random=True), value=VALUES)
def test_any_manifest_gives_ops_or_a_clear_error(built, scratch, random, value):
    document = read_manifest(built[0])
    spots = list(places(document))
    (container, key), (other, other_key) = random.choice(spots), random.choice(spots)
    container[key] = random.choice([value, json.loads(json.dumps(other[other_key]))])
    if random.random() < 0.2:
        del container[key]
    write_manifest(scratch, document)
    try:
        ops = ferrule.load(scratch)
    except ferrule.CompileError as error:
        assert str(error).startswith(str(scratch))
        return
    x = jnp.ones(2)
    calls = [
        lambda: ops.energy(x, x),
        lambda: ops.shift(1),
        lambda: ops.histogram(jnp.int32(1), k=1),
        lambda: ops.record(1.0, path=""),
    ]
    in_ops = ([id(c) for c, _ in places(op)] for op in document["ops"])
    for call, inside in zip(calls, in_ops, strict=False):
        clear = (ferrule.CompileError, TypeError, ValueError, NotImplementedError)
        if id(container) in inside and len(dir(ops)) == 4 and key != "name":
            with contextlib.suppress(*clear):
                jax.jit(call).lower()
