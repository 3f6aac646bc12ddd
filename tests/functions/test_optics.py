"""The FFTW example, against `jax.numpy.fft`."""

import gc
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from examples.optics import focus

import ferrule


@pytest.fixture
def propagate(loaded):
    return loaded[0]


@pytest.fixture(scope="module")
def loaded():
    try:
        return [focus.load_propagator()]
    except ferrule.CompileError as error:
        if "fftw3" not in str(error):
            raise
        pytest.skip("FFTW is not installed (on Debian: libfftw3-dev)")


@jax.jit
def twin(field, transfer):
    h, w = field.shape[-2:]
    return jnp.fft.ifft2(jnp.fft.fft2(field, (2 * h, 2 * w)) * transfer)[..., :h, :w]


def waves(*shape, seed=0):
    real, imaginary = np.random.default_rng(seed).normal(size=(2, *shape))
    return np.complex64(real + 1j * imaginary)


def assert_close(got, expected):
    np.testing.assert_allclose(got, expected, rtol=0, atol=2e-5 * np.abs(expected).max())


@pytest.mark.parametrize("donate", [(), 0])
@pytest.mark.parametrize(("h", "w"), [(3, 5), (192, 256)])
def test_ten_calls_equal_jax_numpy(propagate, h, w, donate):
    step, transfer = jax.jit(propagate, donate_argnums=donate), waves(2 * h, 2 * w)
    for seed in range(10):
        field = waves(h, w, seed=seed)
        assert_close(step(jnp.array(field), transfer), twin(field, transfer))


@pytest.mark.parametrize("axes", [(0, None), (None, 0), (0, 0)])
def test_vmap_equals_jax_numpy(propagate, axes):
    args = [
        x if a == 0 else x[0] for x, a in zip((waves(4, 3, 5), waves(4, 6, 10)), axes, strict=True)
    ]
    assert_close(jax.vmap(propagate, axes)(*args), twin(*args))


def test_eight_threads_get_their_own_results(propagate):
    def work(thread):
        h, w = [(3, 5), (32, 24)][thread % 2]
        for seed in range(10):
            args = waves(h, w, seed=thread + 8 * seed), waves(2 * h, 2 * w)
            assert_close(propagate(*args), twin(*args))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


def test_the_gradient_comes_from_the_transpose(propagate):
    field, transfer, weight = waves(2, 3, 5), waves(6, 10), waves(3, 5, seed=1)

    def gradient(f):
        return jax.jit(jax.grad(lambda x: (abs(f(x, transfer) + weight) ** 2).sum()))(field)

    assert_close(gradient(propagate), gradient(twin))


def test_the_example_focuses_light(propagate, capsys):
    focus.main()
    flat, lens = map(float, re.findall(r"[\d.]+", capsys.readouterr().out))
    assert lens > 1000 * flat


def test_a_plan_is_made_once_for_each_shape(loaded, capfd):
    counting = """
        #include <fftw3.h>
        #include <cstdio>
        #define fftwf_plan_dft_2d(h, w, ...) \\
          (dprintf(1, "%dx%d ", h, w), fftwf_plan_dft_2d(h, w, __VA_ARGS__))
        #include "fftw.cc"
    """
    folder = Path(focus.__file__).parent
    op = ferrule.load_inline(counting, include_dirs=[folder], libraries=["fftw3f"]).propagate
    for h, w in [(3, 5), (2, 2), (3, 5)]:
        field, transfer = waves(4, h, w), waves(2 * h, 2 * w)
        op(field[0], transfer).block_until_ready()
        op(field[0], transfer, transposed=True).block_until_ready()
        jax.jit(jax.vmap(op, (0, None)))(field, transfer).block_until_ready()
    assert capfd.readouterr().out == "6x10 6x10 4x4 4x4 "  # One for each direction.


def test_the_op_works_after_it_was_deleted_and_made_again(loaded):
    args = waves(3, 5), waves(6, 10)
    for _ in range(2):
        assert_close(loaded.pop()(*args), twin(*args))
        jax.clear_caches()
        gc.collect()
        loaded.append(focus.load_propagator())
    assert_close(loaded[0](*args), twin(*args))
