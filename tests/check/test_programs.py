"""What `ferrule.check` reaches in a program, admits to missing, and leaves alone."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import io_callback
from jax.extend.core import Primitive
from jax.interpreters import mlir

import ferrule
from check.more_cases import LIBRARY, X, dead, op, twice
from check.verdicts import expect

under_run = op("BackwardDiff")


def test_calls_are_found_in_scan_cond_while_and_jit():
    def nested(x):
        def step(carry, _):
            return jax.lax.cond(x[0] > 0, jax.jit(under_run), jnp.sin, carry), None

        return jax.lax.while_loop(
            lambda state: state[0] < 2,
            lambda state: (state[0] + 1, jax.lax.scan(step, state[1], length=3)[0]),
            (0, x),
        )

    [finding] = expect("out-of-bounds", nested, np.abs(X)).findings
    assert finding.target == "more.BackwardDiff"
    assert "more_cases.py:" in finding.where


def test_a_call_made_by_a_lowering_rule_is_found():
    primitive = Primitive("third_party")
    primitive.def_abstract_eval(lambda x: x)
    mlir.register_lowering(primitive, jax.ffi.ffi_lowering("more.BackwardDiff"))
    expect("out-of-bounds", primitive.bind, X)


def test_a_branch_that_did_not_run_is_unchecked():
    report = ferrule.check(lambda x: jax.lax.cond(x[0] > 9, under_run, twice, x), X)
    assert not report.ok and not report.findings
    assert [each.target for each in report.unchecked] == ["more.BackwardDiff"]
    assert report.targets == ["more.Twice"]
    with pytest.raises(AssertionError, match="branch that was not taken"):
        report.assert_ok()


def test_targets_without_a_cpu_handler_are_unchecked():
    jax.ffi.register_ffi_target("OnlyCuda", jax.ffi.pycapsule(LIBRARY.Twice), platform="CUDA")
    for fn, reason in [
        (op("OnlyCuda"), "only for CUDA"),
        (op("NoSuchTarget"), "No handler"),
        (lambda x: jax.lax.platform_dependent(x, cuda=op("OnlyCuda"), default=jnp.sin), "CPU's"),
        (lambda x: twice(x) if x[0] > 0 else x, "jax.jit"),
    ]:
        report = ferrule.check(fn, X)
        assert not report.findings
        assert reason in report.unchecked[0].reason


def test_pytrees_keys_and_static_arguments_reach_the_function():
    def fn(tree, repeats, mode, key):
        x = jnp.tile(tree["x"] * tree["scale"], repeats)
        return {mode: twice(x)}, jax.random.split(key)

    report = expect("", fn, {"x": X, "scale": 0.5}, 2, "doubled", jax.random.key(0))
    assert repr(report) == "ferrule.check: ok (examined more.Twice)"


def test_the_callers_compiled_functions_arrays_and_refs_are_unharmed():
    compiled, x, counter = jax.jit(twice, donate_argnums=0), jnp.array(X), jax.new_ref(0)

    def fn(x):
        counter[...] += 1
        return op("ScaleOperand", input_output_aliases={0: 0})(compiled(x))

    expect("", fn, x)
    ferrule.check(compiled, x).assert_ok()
    assert counter[...] == 0
    np.testing.assert_array_equal(compiled(x), 2 * X)


def test_jax_callbacks_do_not_repeat_their_effects(capsys):
    calls = []

    def next_id():
        calls.append(None)
        return np.float32(len(calls))

    def fn(x):
        jax.debug.print("{}", x, ordered=True)
        x = jax.pure_callback(np.sin, jax.typeof(x), x)
        return twice(x * io_callback(next_id, jax.typeof(x[0]), ordered=True))

    expect("", fn, X, reference=lambda x: 2 * np.sin(x))
    assert (len(calls), capsys.readouterr().out) == (1, "")


def test_an_impure_pure_callback_has_hidden_state():
    random = np.random.default_rng(0)

    def noisy(x):
        return x + np.float32(random.normal())

    expect("hidden-state", lambda x: jax.pure_callback(noisy, jax.typeof(x), x), X)


def test_a_crash_leaves_ordered_effects_working(capsys):
    def fn(x):
        jax.debug.print("{}", op("Abort")(x)[0], ordered=True)

    expect("crash", fn, X)
    jax.debug.print("still here", ordered=True)
    jax.effects_barrier()
    assert capsys.readouterr().out == "still here\n"


def test_python_handlers_are_examined():
    total = np.zeros(10, np.float32)

    def accumulate(inputs, outputs, attrs, ctx):
        outputs[0][...] = np.add(total, inputs[0], out=total)

    ferrule.register_callback("check_accumulate", accumulate)
    expect("hidden-state", op("check_accumulate"), X)
    assert not total.any()


def test_a_python_handler_that_keeps_a_log_must_be_an_effect():
    log = []

    def record(inputs, outputs, attrs, ctx):
        log.append(inputs[0].copy())
        outputs[0][...] = 0

    def copy(inputs, outputs, attrs, ctx):
        outputs[0][...] = inputs[0].copy()

    for handler, kinds in [(record, "effect-dropped"), (copy, "")]:
        ferrule.register_callback("check_unused", handler)
        expect(kinds, dead(op("check_unused")), X)


_MATRIX = np.random.default_rng(2).standard_normal((5, 5), np.float32)
_LAPACK = {
    "cholesky": lambda a: jnp.linalg.cholesky(a @ a.T + jnp.eye(5)),
    "qr": lambda a: jnp.linalg.qr(a)[0],
    "svd": lambda a: jnp.linalg.svd(a, compute_uv=False),
    "eigh": lambda a: jnp.linalg.eigh(a + a.T)[1],
    "lu": lambda a: jax.scipy.linalg.lu(a)[2],
}


@pytest.mark.parametrize("name", _LAPACK)
def test_lapack_is_ok_with_its_gradient(name):
    def fn(a):
        return _LAPACK[name](a), jax.grad(lambda a: jnp.sum(jnp.sin(_LAPACK[name](a))))(a)

    assert any(target.startswith("lapack_") for target in expect("", fn, _MATRIX).targets)


def test_lapack_is_ok_when_it_fails_and_in_double_precision():
    with jax.enable_x64():
        expect("", lambda a: jnp.linalg.cholesky(-a @ a.T), _MATRIX.astype(np.float64))


@pytest.mark.parametrize(
    "call, error, text",
    [
        (lambda: ferrule.check(X), TypeError, r"check\(fn, x\)"),
        (lambda: ferrule.check(twice, X, reference=X), TypeError, "reference must be a function"),
        (lambda: ferrule.check(twice, X, timeout=0), ValueError, "timeout"),
        (lambda: jax.jit(lambda x: ferrule.check(twice, x))(X), TypeError, "outside jit"),
    ],
)
def test_bad_arguments_are_explained(call, error, text):
    with pytest.raises(error, match=text):
        call()
