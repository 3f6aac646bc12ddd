"""How an op presents itself, and what it says of a call that does not fit."""

import enum
import inspect
import pydoc
import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ferrule
from arrays import assert_equal, floats, whole
from processes import run_python

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def ops():
    return ferrule.load(ROOT / "tests" / "kernels" / "ops.cc")


@pytest.mark.parametrize(
    ("op", "expected"),
    [
        ("madd", "(a, b, c)"),
        ("index_add", "(row, index, *, table=None, n=None)"),
        ("coordinates", "(*, base=10, a, b, c, T)"),
        ("statics", "(*, lambda_, flag=True, small=-3, large=1, text='ab')"),
        ("median", "(x)"),
    ],
)
def test_signature_follows_the_declaration(ops, op, expected):
    assert str(inspect.signature(getattr(ops, op))) == expected


def test_help_shows_the_comment_and_the_parameters(ops):
    text = pydoc.plain(pydoc.render_doc(ops.madd))
    assert "madd(a, b, c)" in text
    assert "Multiplies and adds." in text
    assert "index_add(row, index, *, table=None, n=None)" in pydoc.render_doc(ops)
    assert "table: T[n, d]" in ops.index_add.__doc__


def test_arguments_go_by_position_or_keyword(ops):
    assert ops.madd(2.0, c=1.0, b=5.0) == 11


def test_defaults_from_the_signature_can_be_passed_back(ops):
    bound = inspect.signature(ops.power).bind(3.0)
    bound.apply_defaults()
    assert ops.power(*bound.args, **bound.kwargs) == 29


def test_array_likes_are_taken_at_their_values(ops):
    two = enum.IntEnum("Count", "ONE TWO").TWO
    swapped = whole(6).astype(">f4")[::-2]
    assert_equal(ops.madd(swapped, two, np.float32(1)), whole(6)[::-2] * 2 + 1)


def test_missing_op_lists_what_there_is(ops):
    with pytest.raises(AttributeError, match="has no op mad; did you mean madd"):
        ops.mad  # noqa: B018
    assert "madd" in dir(ops)


def test_op_declared_in_two_files_is_refused():
    with pytest.raises(ferrule.CompileError, match=r"ops\.cc:\d+: index_add is also declared at"):
        ferrule.load(ROOT / "tests" / "kernels" / "ops.cc", ROOT / "examples" / "ops.cc")


X = floats(8, 4)


@pytest.mark.parametrize(
    ("op", "args", "kwargs", "error", "message"),
    [
        ("madd", (1, 2), {}, TypeError, r"missing the argument c; call it as madd\(a, b, c\)"),
        ("madd", (1, 2, 3, 4), {}, TypeError, "takes 3 positional arguments, got 4"),
        ("madd", (1, 2, 3), {"a": 1}, TypeError, "got a twice"),
        ("madd", ([1], 2, 3), {}, TypeError, "a must be an array or a number, got list"),
        ("madd", (None, 2, 3), {}, TypeError, "a must be an array or a number, got NoneType"),
        ("madd", (np.array(["x"]), 2, 3), {}, TypeError, "a must be .* got an array of <U1"),
        ("madd", (np.ones(1, "f4,f4"), 2, 3), {}, TypeError, "a must be .* got an array of"),
        ("madd", (np.ones(1, np.longdouble), 2, 3), {}, TypeError, "a must be .* got an array of"),
        ("madd", (X, 10**400, 3), {}, ValueError, "b must fit float64"),
        ("widened", (np.int64([1, 2**32]), 1.0), {}, ValueError, "count holds 4294967296.*x64"),
        ("lookup", (X, np.int64(-(2**32))), {}, ValueError, "index holds -4294967296.*int32"),
        ("index_add", (X > 0, 0), {"n": 1}, TypeError, "table would be a Sum of bool"),
        ("madd", (np.ma.array([1.0]), 2, 3), {}, TypeError, "a is a masked array"),
        ("madd", (X.astype(jnp.float8_e5m2), 1, 1), {}, TypeError, ".*make T float8_e5m2"),
        ("madd", (X, floats(3), 1), {}, ValueError, ".*b has length 3 where a has 4"),
        (
            "gain_dot",
            (X, floats(5), 1.0),
            {},
            ValueError,
            r"w has n=5, but x has n=4 \(x: float32\[8,4\], w: float32\[5\], gain: float32\[\]\)",
        ),
        ("gain_dot", (X, floats(1), 1), {}, ValueError, "w has n=1, but x has n=4"),
        ("gain_dot", (X, 1.0, 1), {}, ValueError, 'w needs at least 1 axes for its dims "n"'),
        (
            "differences",
            (floats(0),),
            {},
            ValueError,
            r"the dim n-1 of y is negative \(-1\) for n=0",
        ),
        ("index_add", (X, 0), {}, TypeError, "missing the keyword n.*or pass table="),
        ("index_add", (X, 0), {"n": -1}, ValueError, "n is the length .* cannot be negative"),
        ("index_add", (X, 0), {"n": 2.0}, TypeError, "n must be an integer"),
        ("index_add", (X, 0), {"n": 2**62}, ValueError, "table would have the shape .* overflows"),
        ("index_add", (X, 0), {"n": 2**70}, ValueError, "n is the length .* overflows"),
        (
            "index_add",
            (X, 0),
            {"n": 3, "table": X},
            ValueError,
            "table has n=8, but the call has n=3",
        ),
        ("index_add", (X, 0), {"table": X[None]}, ValueError, "table must have just the 2 axes"),
        ("index_add", (X, 0), {"tabel": X}, TypeError, r".*keyword tabel \(did you mean table\?\)"),
        ("histogram", (np.int32([0]),), {"n": 1}, TypeError, "missing the keyword T"),
        ("coordinates", (), {"a": 1, "b": 1, "c": 1, "T": "x"}, TypeError, "T must be one of"),
        ("statics", (), {}, TypeError, "missing the keyword lambda_"),
        ("statics", (), {"lambda_": "1"}, TypeError, "lambda_ must be a real number, got str"),
        ("statics", (), {"lambda_": 1e39}, ValueError, "lambda_ must fit float32"),
        ("statics", (), {"lambda_": 1, "small": 128}, ValueError, "small must fit int8"),
        ("statics", (), {"lambda_": 1, "small": 1.5}, TypeError, "small must be an integer"),
        ("statics", (), {"lambda_": 1, "flag": "no"}, TypeError, "flag must be True or False"),
        ("statics", (), {"lambda_": X}, TypeError, "lambda_ must be a real number, got ndarray"),
    ],
)
def test_call_that_does_not_fit_is_refused_while_tracing(ops, op, args, kwargs, error, message):
    with pytest.raises(error, match=f"^{op}: {message}"):
        jax.eval_shape(lambda: getattr(ops, op)(*args, **kwargs))


def test_traced_static_value_names_the_remedy(ops):
    with pytest.raises(TypeError, match=r"lambda_ is a static value.*static_argnames"):
        jax.jit(lambda x: ops.statics(lambda_=x))(1.0)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("x(0) = 1;", "read-only|const"),
        ("total = 1;", r"a Sum takes only \+= and -="),
        ("total += x(0, 0);", "one index for each of its dims"),
        ("total += x(0.5);", "an index must be an integer"),
    ],
)
def test_misuse_of_a_parameter_does_not_compile(body, message):
    source = f"""#include <ferrule/ferrule.h>
    template <class T> FERRULE_KERNEL void f(ferrule::In<T, "n"> x, ferrule::Sum<T> total) {{
      {body}
    }}"""
    with pytest.raises(ferrule.CompileError, match=rf"^<inline>:3: .*({message})"):
        ferrule.load_inline(source).f(X)


@pytest.mark.parametrize(
    ("first", "jaxlib", "message"),
    [
        ("import jax", (0, 9, 2), "0.10.0 or newer.* jaxlib 0.9.2"),  # As beside a JAX as old.
        ("", (0, 9, 2), "JAX cannot start: jaxlib is version 0.9.2"),
        ("", (99, 0, 0), "JAX cannot start: jaxlib version 99.0.0 is newer"),
    ],
)
def test_unsuitable_jax_is_refused(first, jaxlib, message):
    code = f"""
        {first}
        from jaxlib import version
        version.__version_info__, version.__version__ = {jaxlib}, "{".".join(map(str, jaxlib))}"
        import ferrule
    """
    assert re.search(f"ImportError: .*{message}.*pip install", run_python(code, check=False).stderr)


def test_import_starts_no_backend():
    code = "import ferrule, jax._src.xla_bridge as b; print(b.backends_are_initialized())"
    assert run_python(code).stdout.strip() == "False"


@pytest.mark.parametrize("width", [32, 200])
def test_a_checked_scatter_of_rows_is_vectorised(ops, width):
    rows, index = (jax.ShapeDtypeStruct(*x) for x in (((9000, width), "f4"), ((9000,), "i4")))
    assert ops.index_add.explain(rows, index, n=100).vectorised
