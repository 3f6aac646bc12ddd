"""`register_callback` on the CPU."""

import gc
import itertools
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.errors import JaxRuntimeError

import ferrule

_numbers = itertools.count()
X = np.arange(6, dtype=np.float32).reshape(2, 3)


def target(fn, like=X, **options):
    name = f"test_target_{next(_numbers)}"
    ferrule.register_callback(name, fn)
    return jax.ffi.ffi_call(name, like, **options)


def run(call, *args, **attrs):
    return jax.block_until_ready(call(*args, **attrs))


def double(inputs, outputs, attrs, ctx):
    outputs[0][...] = 2 * inputs[0]


def test_the_callback_works_on_the_arrays_own_memory():
    addresses = []

    def record(inputs, outputs, attrs, ctx):
        addresses.extend(view.__array_interface__["data"][0] for view in inputs + outputs)
        double(inputs, outputs, attrs, ctx)

    x = jnp.asarray(X)
    y = run(jax.jit(target(record)), x)
    assert addresses == [x.unsafe_buffer_pointer(), y.unsafe_buffer_pointer()]
    np.testing.assert_array_equal(y, 2 * X)


def test_on_the_cpu_there_is_no_stream_and_no_cuda_interface():
    seen = []

    def look(inputs, outputs, attrs, ctx):
        seen.append((ctx.platform, ctx.device, ctx.stream))
        seen.extend(hasattr(view, "__cuda_array_interface__") for view in inputs + outputs)

    run(target(look), X)
    assert seen == [("cpu", 0, None), False, False]


@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "uint32", "float16", "bfloat16", "complex64", "float8_e4m3fn"]
)
def test_buffers_have_their_dtype(dtype):
    def reverse(inputs, outputs, attrs, ctx):
        assert inputs[0].dtype == outputs[0].dtype == dtype
        outputs[0][...] = inputs[0][::-1]

    x = X.astype(dtype)
    assert np.asarray(target(reverse, x)(x)).tobytes() == x[::-1].tobytes()


def test_scalars_empty_arrays_and_tokens_keep_their_positions():
    def shapes(inputs, outputs, attrs, ctx):
        assert [view if view is None else view.shape for view in inputs] == [(0, 2), None, ()]
        outputs[0][...] = inputs[2] + 1

    call = target(shapes, np.float32(0))
    assert jax.jit(lambda: call(jnp.zeros((0, 2)), jax.lax.create_token(), 2.0))() == 3


def test_a_type_narrower_than_a_byte_is_refused():
    with pytest.raises(JaxRuntimeError, match="narrower than a byte"):
        run(target(double), jnp.zeros(4, jnp.int4))


def test_attributes_arrive_with_their_types():
    got = {}
    table = np.array([1.5, 2.5], np.float32)
    nested = {"depth": np.int8(-3), "inner": {"name": "größe"}}
    scalars = {"on": True, "count": 2**40, "rate": 0.1, "half": np.float32(0.5), "u": np.uint16(9)}
    call = target(lambda inputs, outputs, attrs, ctx: got.update(attrs))
    with jax.enable_x64(True):
        run(call, X, table=table, text="a\0b", raw=b"\xff\x00", **scalars)
        run(call, X, nested={"depth": nested["depth"], "inner": _Hashable(nested["inner"])})
    for name, value in scalars.items():
        assert got[name] == value
        assert got[name].dtype == np.asarray(value).dtype
    np.testing.assert_array_equal(got["table"], table, strict=True)
    assert (got["text"], got["raw"], got["nested"]) == ("a\0b", b"\xff\x00", nested)


class _Hashable(dict):
    """`ffi_call` hashes the values of a dict."""

    def __hash__(self):
        return 0


def test_inputs_cannot_be_written():
    def write(inputs, outputs, attrs, ctx):
        with pytest.raises(ValueError, match="WRITEABLE"):
            inputs[0].flags.writeable = True
        inputs[0][0] = 7

    x = jnp.asarray(X)
    with pytest.raises(JaxRuntimeError, match="read-only"):
        run(target(write), x)
    np.testing.assert_array_equal(x, X)


@pytest.mark.parametrize("kind", [KeyError, SystemExit, KeyboardInterrupt])
def test_an_exception_arrives_with_its_traceback(kind):
    def innermost():
        raise kind("no such \0 thing \udc80")

    with pytest.raises(JaxRuntimeError) as caught:
        run(target(lambda *args: innermost()), X)
    message = str(caught.value)
    assert f"{kind.__name__}: " in message.splitlines()[0]
    for part in ["test_target_", "Traceback", __file__, "in innermost", "thing"]:
        assert part in message
    assert "kept" not in message


def test_a_returned_result_is_an_error_but_a_returned_output_is_not():
    with pytest.raises(
        JaxRuntimeError, match=r"returned a value of type ndarray.*y\[...\] = value"
    ):
        run(target(lambda inputs, outputs, attrs, ctx: 2 * inputs[0]), X)
    call = target(lambda inputs, outputs, attrs, ctx: np.negative(inputs[0], out=outputs[0]))
    np.testing.assert_array_equal(call(X), -X)


def test_kept_views_are_reported_and_leave_xlas_memory():
    kept = {}

    def keep(inputs, outputs, attrs, ctx):
        outputs[0][...] = 5
        kept.update(whole=inputs[1], slices=(outputs[0][1, ::-1], outputs[0].T))
        kept["raw"] = memoryview(outputs[0])

    x = jnp.asarray(X)
    callers_view = np.asarray(x)
    with pytest.raises(JaxRuntimeError, match=r"kept a view of inputs\[1\], outputs\[0\]"):
        run(target(keep), X, x)
    assert callers_view.ctypes.data == x.unsafe_buffer_pointer() != kept["whole"].ctypes.data
    np.testing.assert_array_equal(kept["whole"], X)
    for view in kept["slices"]:
        assert np.shares_memory(view, np.frombuffer(view.base.base))
        assert (view == 5).all()
    with pytest.raises(ValueError, match="released"):
        kept["raw"].tobytes()


def test_copies_and_dead_cycles_are_not_kept_views():
    copies = []

    def tidy(inputs, outputs, attrs, ctx):
        copies.append(inputs[0].copy())
        cycle = [inputs[0], outputs[0][1:]]
        cycle.append(cycle)
        double(inputs, outputs, attrs, ctx)

    np.testing.assert_array_equal(target(tidy)(X), 2 * copies[0])


def test_registering_again_reaches_compiled_programs_and_frees_the_old_function():
    def first(inputs, outputs, attrs, ctx):
        outputs[0][...] = 1

    ferrule.register_callback("test_replaced", first)
    compiled = jax.jit(jax.ffi.ffi_call("test_replaced", X)).lower(X).compile()
    np.testing.assert_array_equal(compiled(X), np.ones_like(X))
    old = weakref.ref(first)
    del first
    ferrule.register_callback("test_replaced", double)
    np.testing.assert_array_equal(compiled(X), 2 * X)
    gc.collect()
    assert old() is None


def test_bad_registrations_say_what_is_wrong():
    jax.devices()
    ferrule.register_callback("test_fixed_trait", double)
    with pytest.raises(TypeError, match="name must be a str"):
        ferrule.register_callback(double, "swapped")
    with pytest.raises(TypeError, match="fn must be a function"):
        ferrule.register_callback("test_no_function", None)
    with pytest.raises(ValueError, match="printable"):
        ferrule.register_callback("", double)
    with pytest.raises(ValueError, match="graph_compatible=False"):
        ferrule.register_callback("test_fixed_trait", double, graph_compatible=True)
    with pytest.raises(ValueError, match="choose another"):
        ferrule.register_callback("xla_ffi_python_cpu_callback", double)


def test_jax_works_again_after_a_callback_that_tried_it():
    with pytest.raises(JaxRuntimeError, match="cannot compute with JAX"):
        run(target(lambda inputs, outputs, attrs, ctx: jnp.sin(inputs[0])), X)
    np.testing.assert_allclose(jnp.sin(X), np.sin(X), rtol=1e-6)
