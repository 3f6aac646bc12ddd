"""The examples of structs, lists and objects, each against an independent result."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from examples import liquid, splats
from matplotlib import image

import ferrule


def test_splats_and_their_gradient_equal_a_visit_of_every_pixel():
    target = splats.photograph()[:40, :30]
    some = splats.scattered(target, 50)
    some = some._replace(log_size=some.log_size * jnp.array([1.3, 0.4]))
    painters = splats.ops.paint, splats.paint_with_jax
    found = (jax.value_and_grad(splats.misfit)(some, target, paint) for paint in painters)
    for got, expected in zip(*map(jax.tree.leaves, found), strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-3, atol=1e-7)


def test_splats_come_to_look_like_the_photograph(tmp_path):
    assert splats.main(tmp_path / "splats.png", count=300, steps=150) > 20
    assert image.imread(tmp_path / "splats.png").shape[:2] == (150, 3 * 128)


def test_forces_equal_those_of_all_pairs():
    x, v = liquid.crystal(3)
    x += 0.1 * v
    d = np.float64(x)[:, None] - np.float64(x)
    d -= 7.5 * np.rint(d / 7.5)
    square = (d**2).sum(-1) + 100 * np.eye(len(x))
    pair, fade = 4 * (square**-6 - square**-3), np.maximum(1 - square / 6.25, 0)
    slope = 4 * (3 * square**-4 - 6 * square**-7) * fade**2 - 2 * pair * fade / 6.25
    for potential in (liquid.potential, liquid.potential_with_jax):
        got = jax.jit(jax.grad(potential), static_argnums=1)(x, 3)
        np.testing.assert_allclose(got, (2 * slope[..., None] * d).sum(1), rtol=1e-3, atol=1e-3)


def test_the_liquid_conserves_its_energy(tmp_path):
    energies = np.asarray(liquid.main(tmp_path / "liquid.png", side=3, steps=300))
    assert np.ptp(energies.sum(1)) < 0.02 * np.ptp(energies[:, 0])


@pytest.mark.skipif(not Path("/usr/include/fftw3.h").exists(), reason="FFTW is not installed")
def test_one_plan_serves_a_transform_its_inverse_and_its_gradient():
    ops = ferrule.load(Path(liquid.__file__).with_name("fourier.cc"), libraries=["fftw3f"])
    plan, x = ops.plan_for(n=12), jnp.arange(24).reshape(2, 12) * (1 + 0.5j)
    np.testing.assert_allclose(ops.forward(x, plan=plan), np.fft.fft(x), atol=1e-3)
    np.testing.assert_allclose(ops.inverse(x, plan=plan), np.fft.ifft(x), atol=1e-4)
    forward = ops.forward.with_transpose(ops.forward)
    got = jax.grad(lambda x: forward(x, plan=plan)[1, 3].real)(x)
    np.testing.assert_allclose(got, jax.grad(lambda x: jnp.fft.fft(x)[1, 3].real)(x), atol=1e-5)
