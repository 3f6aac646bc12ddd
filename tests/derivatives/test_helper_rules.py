"""A helper's own rule gives the derivatives of every kernel that calls it."""

import functools
import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special

import ferrule
from compiler.inputs import compiler_input
from ferrule import _compiler
from ferrule._build import toolchain

SOURCE = Path(__file__).parent / "helpers.cc"
EIGEN = Path("/usr/include/eigen3")
AS_WRITTEN = ["-fsanitize=unreachable", "-fsanitize-undefined-trap-on-error"]


@pytest.fixture(scope="module")
def ops(load):
    return load(SOURCE)


@pytest.fixture(scope="module")
def on_cpu():
    return ferrule.load(SOURCE)


def assert_same(transform, op, twin, *args, rtol=1e-9):
    got, wanted = (jax.tree.leaves(jax.jit(transform(f))(*args)) for f in (op, twin))
    for one, other in zip(got, wanted, strict=True):
        np.testing.assert_allclose(one, other, rtol=rtol, atol=rtol)


def cardano(a, b):
    radical = jnp.sqrt(b * b / 4 + a**3 / 27)
    return jnp.cbrt(b / 2 + radical) + jnp.cbrt(b / 2 - radical)


def gradient(function, argnums=0):
    return jax.grad(lambda *args: jnp.sin(function(*args)).sum(), argnums)


@pytest.mark.simulated
@pytest.mark.parametrize("order", [1, 3])
def test_rules_of_library_calls_may_use_each_other(ops, order):
    derivative = functools.reduce(lambda f, _: jax.grad(f), range(order), ops.bessel)
    np.testing.assert_allclose(jax.jit(derivative)(0.7), 2**order * special.jvp(0, 1.4, order))


def test_an_order_that_needs_a_librarys_own_derivative_is_refused(on_cpu):
    np.testing.assert_allclose(jax.jacfwd(on_cpu.opaque_rule)(0.7), -special.j1(0.7))
    with pytest.raises(ferrule.CompileError, match="passes through `j1`"):
        jax.hessian(on_cpu.opaque_rule)(0.7)


@pytest.mark.simulated
def test_a_solver_is_differentiated_at_its_solution(ops):
    a, b = jnp.linspace(0.5, 2, 37), jnp.linspace(-3, 3, 37)
    assert_same(lambda f: gradient(f, (0, 1)), ops.root, cardano, a, b)


def test_higher_orders_differentiate_the_rule_and_the_result_in_it(ops):
    assert_same(lambda f: jax.jacfwd(jax.jacfwd(jax.jacfwd(f, 1)), 1), ops.root, cardano, 0.8, 1.5)


def test_16_bit_floats_have_rules(ops):
    a, b = jnp.float16(0.75), jnp.float16(1.5)
    np.testing.assert_allclose(jax.grad(ops.root)(a, b), jax.grad(cardano)(0.75, 1.5), rtol=2e-3)


def test_values_have_the_unfused_code_of_the_plain_helper_and_gradients_have_lanes(on_cpu):
    def code(function):
        row = jnp.ones(64)
        return _compiler.compile(*compiler_input(function, row, row))

    unfused = ferrule.load(SOURCE, cxx_flags=["-ffp-contract=off"]).plain_root
    ruled, plain = (re.sub(r"\d+", "", code(op).code) for op in (on_cpu.root, unfused))
    assert ruled == plain
    assert code(jax.grad(lambda a, b: on_cpu.root(a, b).sum())).lanes


@pytest.mark.simulated
def test_rules_serve_in_recorded_loops_of_a_team(ops):
    def twin(a):
        return cardano(a, cardano(a, cardano(a, 1.0))).sum()

    assert_same(gradient, lambda a: ops.nested_roots(a, 3), twin, jnp.linspace(0.5, 2, 37))


@pytest.mark.parametrize("transform", [jax.jacrev, jax.hessian])
def test_arguments_and_results_may_be_structs_of_arrays(ops, transform):
    def twin(m):
        values, vectors = jnp.linalg.eigh(jnp.array([[m[0], m[1]], [m[1], m[2]]]))
        return jnp.array([values[1], values[0], vectors[:, 1].prod()])

    assert_same(transform, ops.spectrum, twin, jnp.float32([2, 0.5, -1]), rtol=1e-4)


def test_a_rule_may_solve_for_its_tangents(ops):
    rng = np.random.default_rng(0)
    args = rng.normal(size=(3, 3)), rng.normal(size=3)
    assert_same(lambda f: jax.hessian(f, (0, 1)), ops.solve, jnp.linalg.solve, *args)


def test_a_rule_that_gives_tangents_to_its_own_helper_serves_one_order(ops):
    rng = np.random.default_rng(0)
    args, op = (
        (rng.normal(size=(3, 3)), rng.normal(size=3)),
        functools.partial(ops.solve, Again=True),
    )
    assert_same(lambda f: gradient(f, (0, 1)), op, jnp.linalg.solve, *args)
    with pytest.raises(ferrule.CompileError, match="hands a tangent to a helper"):
        jax.hessian(op)(*args)


def test_complex_and_integer_arguments(ops):
    assert_same(lambda f: jax.grad(lambda z: abs(f(z, 3) + 1)), ops.turned, pow, 0.5 + 0.7j)


def test_what_a_helper_captures_must_be_constant(ops):
    assert jax.grad(ops.captures)(2.25, 3.0) == 3
    with pytest.raises(ferrule.CompileError, match="captures a value that has a derivative"):
        jax.grad(ops.captures, 1)(2.25, 3.0)


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("inner", [jax.jacfwd, jax.jacrev])
@pytest.mark.parametrize("outer", [jax.jacfwd, jax.jacrev])
def test_a_capture_is_refused_in_each_nesting(on_cpu, outer, inner, first):
    with pytest.raises(ferrule.CompileError, match="captures a value that has a derivative"):
        jax.jit(outer(inner(on_cpu.captures, first), 1 - first)).lower(2.25, 3.0)


def test_a_float_cannot_leave_a_helper_but_as_its_result(ops):
    assert ops.leaks(3.0) == 15
    with pytest.raises(ferrule.CompileError, match="leaves a float in something that it captures"):
        jax.grad(ops.leaks)(3.0)


@pytest.mark.parametrize("fault", range(7))
def test_a_rule_that_is_not_linear_is_refused(ops, fault):
    derivative = jax.jacfwd if fault % 2 else jax.grad
    with pytest.raises(
        ferrule.CompileError, match=r"helpers.cc:\d+: .* not linear in its tangents"
    ):
        jax.jit(derivative(functools.partial(ops.faulty, Fault=fault))).lower(0.5)


def test_rules_serve_in_recursive_code(on_cpu):
    wanted = -special.j1(0.35) * special.j0(0.7) / 2 - special.j0(0.35) * special.j1(0.7)
    np.testing.assert_allclose(jax.grad(on_cpu.recursive)(0.7, 1), wanted)


@pytest.mark.simulated
def test_a_kernel_that_is_built_as_written_calls_the_function(load):
    op = load(SOURCE, cxx_flags=AS_WRITTEN).root
    np.testing.assert_allclose(op(0.8, 1.5), cardano(0.8, 1.5))


@pytest.mark.skipif(not EIGEN.is_dir(), reason="needs Eigen")
def test_an_svd_of_eigens_has_a_rule():
    source = """
    #include <ferrule/derivative.h>
    #include <ferrule/ferrule.h>
    #include <Eigen/SVD>
    using namespace ferrule;
    using M = Eigen::Matrix2d;
    struct Svd { M u, v; Eigen::Vector2d s; };
    FERRULE_KERNEL void nuclear(In<double, "2,2"> a, Out<double> y) {
      const auto svd = [](const M& m) {
        const Eigen::JacobiSVD<M> found(m, Eigen::ComputeFullU | Eigen::ComputeFullV);
        return Svd{found.matrixU(), found.matrixV(), found.singularValues()};
      };
      const auto jvp = [](const M&, const Svd& y, const M& d) {
        return Svd{M::Zero(), M::Zero(), (y.u.transpose() * d * y.v).diagonal()};
      };
      y = with_derivative(svd, jvp, M(Eigen::Map<const M>(a.data()))).s.sum();
    }"""
    op = ferrule.load_inline(source, cxx_flags=["-isystem", str(EIGEN)]).nuclear
    twin = functools.partial(jnp.linalg.norm, ord="nuc")
    assert_same(jax.grad, op, twin, jnp.array([[1.0, 2.0], [-0.5, 3.0]]))


@pytest.mark.skipif(not toolchain.find_nvcc(), reason="nvcc is not installed")
def test_nvcc_builds_a_gradient_by_a_rule_and_the_helper_as_written():
    op = ferrule.load(SOURCE).bessel  # A library's call leaves its value to be built as written.
    for function in (op, jax.grad(op)):
        lowered = jax.jit(function).trace(0.8).lower(lowering_platforms=("cuda",))
        assert "ferrule" in lowered.as_text()


BESIDE_A_RULE = """#include <ferrule/derivative.h>
#include <ferrule/ferrule.h>
#include <cmath>
#include <random>
using namespace ferrule;
float floored(float v) {  // It is not inline, so its lambdas have no linkage.
  return with_derivative([](float v) { return floor(v); }, [](auto, auto, auto d) { return d; }, v);
}
FERRULE_KERNEL void f(In<float> x, Out<float> y) { %s; }
"""


@pytest.mark.parametrize(
    ("body", "value", "slope"),
    [
        ("y = floored(3 * x)", 4, 3),
        ("y = floored(x) * int(std::pow(10., 3)) * int(std::log10(1000.))", 3000, 3000),
        ("y = with_derivative(::tanhf, [](auto, auto, auto d) { return d; }, 2 * x)", 0.995055, 2),
        (
            "std::minstd_rand g(12345);"
            " y = floored(x) * std::uniform_real_distribution<float>()(g)",
            12345 * 48271 / 2**31,
            12345 * 48271 / 2**31,
        ),
    ],
    ids=["plain function", "constants", "address", "random"],
)
def test_ordinary_code_goes_with_a_rule(body, value, slope):
    f = ferrule.load_inline(BESIDE_A_RULE % body).f
    np.testing.assert_allclose(jax.value_and_grad(f)(1.5), (value, slope), rtol=1e-5)
