"""A jaxlib that refuses Ferrule's handlers fails Ferrule's calls, and nothing else."""

import importlib.util
import textwrap

import jaxlib.version
import pytest

from processes import run_python

# XLA itself refuses: it is given a handler that claims a version of its API that it never had.
REFUSING = """
    import ctypes, sys
    import jax, jax.numpy as jnp
    from jaxlib import xla_client

    @ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.POINTER(ctypes.c_void_p))
    def ancient(frame):
        metadata = ctypes.c_void_p.from_address(frame[1] + 24).value
        (ctypes.c_int * 2).from_address(metadata + 24)[:] = [-1, 0]

    def refusing(register):
        def wrapped(*arguments):
            at = next(i for i, each in enumerate(arguments) if isinstance(each, str))
            if arguments[at].startswith(("ferrule", "own")):
                arguments = (*arguments[:at + 1], jax.ffi.pycapsule(ancient), *arguments[at + 2:])
            return register(*arguments)
        return wrapped
    """
ON_CPU = """
    xla = xla_client._xla
    xla.register_custom_call_target = refusing(xla.register_custom_call_target)
    """
DECLARE = """
    import ferrule

    @ferrule.callback(x=ferrule.In(), y=ferrule.Out())
    def twice(x, y):
        y[...] = 2 * x

    def report(action):
        try:
            action()
        except (RuntimeError, ValueError) as error:
            print(" ".join(str(error).split()))
    """
JAX_WORKS = "assert jnp.linalg.cholesky(4 * jnp.eye(2))[0, 0] == 2"


def run(*parts):
    return run_python("\n".join(map(textwrap.dedent, parts))).stdout.splitlines()


def assert_explained(message, platform):
    version = jaxlib.version.__version__
    assert message.startswith(f"twice: jaxlib {version} refused Ferrule's handlers for {platform}")
    assert "pip install --upgrade ferrule" in message


@pytest.mark.parametrize("started", [False, True])
def test_the_backend_starts_and_an_op_says_why_it_cannot_run(started):
    start = JAX_WORKS if started else ""
    (message,) = run(REFUSING, ON_CPU, start, DECLARE, JAX_WORKS, "report(lambda: twice(1.0))")
    assert_explained(message, "cpu")


def test_a_refused_callback_fails_its_registration_and_not_the_backend():
    register = "report(lambda: ferrule.register_callback('own', print))"
    (message,) = run(REFUSING, ON_CPU, DECLARE, register, JAX_WORKS)
    assert message.startswith("register_callback: XLA refused")


def test_a_name_that_waits_for_the_backend_is_not_taken_over():
    taken = """
        from ferrule._callbacks.native import trampoline
        other = trampoline.add_target("own", False, False, [print])
        jax.ffi.register_ffi_target("own", other)
        report(lambda: ferrule.register_callback("own", print))
        """
    (message,) = run(REFUSING, DECLARE, taken, JAX_WORKS)
    assert "already registered as own" in message


@pytest.mark.skipif(
    not importlib.util.find_spec("jax_cuda13_plugin"), reason="jax-cuda13-plugin is not installed"
)
def test_a_plugin_that_refuses_fails_only_the_calls_for_cuda():
    on_cuda = """
        import os
        os.environ["JAX_SKIP_CUDA_CONSTRAINTS_CHECK"] = "1"
        from jax_cuda13_plugin import cuda_plugin_extension as plugin
        plugin.register_custom_call_target = refusing(plugin.register_custom_call_target)
        """
    check = """
        with jax.default_device("cpu"):
            assert twice(1.0) == 2
        assert not xla_client._custom_callback.get("CUDA"), "JAX's own handlers were held up"
        report(lambda: jax.jit(twice).trace(1.0).lower(lowering_platforms=("cuda",)))
        """
    (message,) = run(REFUSING, on_cuda, DECLARE, check)
    assert_explained(message, "cuda")
