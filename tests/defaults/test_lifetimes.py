"""What C++ leaves undefined about a pointer's target gives the plain result, or an error."""

import jax
import numpy as np
import pytest

import ferrule

HEAD = """#include <ferrule/ferrule.h>
#include <algorithm>
#include <span>
using namespace ferrule;
"""
PARAMS = '(In<float, "n"> x, In<int32_t> k, Out<float> y)'
ROW = np.float32([1, 2, 3, 4])

# A body, and its result and gradient for k = 1.
PLAIN = {
    "temporary": (
        "const float& most = std::max(2 * x(0), x(k) + 1); y = most;",
        3,
        [0, 1, 0, 0],
    ),
    "after_its_scope": (
        """float* p;
        { float a[4]; for (int i = 0; i < 4; ++i) a[i] = 2 * x(i); p = a; }
        { float b[4]; for (int i = 0; i < 4; ++i) b[i] = 7 * x(i); y = b[k]; }
        y += p[k];""",
        18,
        [0, 9, 0, 0],
    ),
    "punned": (
        "float v[2] = {x(0), x(1)}; y = x(2) + overwritten(v + k, reinterpret_cast<int*>(v) + 1);",
        3,
        [0, 0, 1, 0],
    ),
}
HELPER = "[[gnu::noinline]] float overwritten(float* a, int* b) { *a = 1; *b = 0; return *a; }\n"

# A body that works for k = 1, where it gives 2, and uses a null pointer for k = 0.
NULL = {
    "chosen": "const float* p = k ? x.data() : nullptr; y = p[1];",
    "unset": "const float* p; if (k) p = &x(1); y = *p;",
    "not_found": """float a[2] = {x(0), x(1)}, *p = nullptr;
        for (float& each : a) if (each == 2 * k) p = &each;
        y = *p;""",
}

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def ops_of(marker, bodies):
    ops = (f"{marker} void {name}{PARAMS} {{ {body} }}\n" for name, body in bodies.items())
    return ferrule.load_inline(HEAD + HELPER + "".join(ops))


@pytest.fixture(scope="module", params=["FERRULE_KERNEL", "FERRULE_FUNCTION"])
def marker(request):
    with jax.default_device("cpu"):
        yield request.param


@pytest.fixture(scope="module")
def ops(marker):
    return ops_of(marker, {name: case[0] for name, case in PLAIN.items()} | NULL)


@pytest.mark.parametrize("name", PLAIN)
def test_a_pointer_reads_what_was_written(ops, marker, name):
    op, (_, value, gradient) = getattr(ops, name), PLAIN[name]
    assert op(ROW, 1) == value
    if marker == "FERRULE_KERNEL":
        assert jax.grad(op)(ROW, 1).tolist() == gradient


@pytest.mark.parametrize("name", NULL)
def test_a_null_pointer_fails_the_call(ops, name):
    assert getattr(ops, name)(ROW, 1) == 2
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"null pointer|points to nothing"):
        getattr(ops, name)(ROW, 0).block_until_ready()


@pytest.mark.parametrize(
    ("kind", "helper", "use"),
    [
        ("FUNCTION", "float* g(float v) { float a[2] = {v, v}; return a; }", "g(x(0))[k]"),
        ("KERNEL", "std::span<float> g(float v) { float a[2] = {v, v}; return a; }", "g(x(0))[k]"),
        ("KERNEL", "auto g(float v) { return [&](float w) { return v * w; }; }", "g(x(0))(x(k))"),
    ],
)
def test_a_helper_may_not_return_a_way_to_its_local(kind, helper, use):
    source = f"{HEAD}{helper}\nFERRULE_{kind} void f{PARAMS} {{ y = {use}; }}"
    with pytest.raises(ferrule.CompileError, match=r"<inline>:5: .*return or capture the value"):
        ferrule.load_inline(source).f(ROW, 1)


def test_a_constant_expression_may_compare_a_pointer_with_null(marker):
    body = """constexpr auto axis = std::string_view(kAxes).find('y');
        static_assert(&overwritten != nullptr);
        y = x(axis);"""
    source = f'{HEAD}{HELPER}inline constexpr char kAxes[] = "xyz";\n'
    assert ferrule.load_inline(f"{source}{marker} void f{PARAMS} {{ {body} }}").f(ROW, 0) == 2
