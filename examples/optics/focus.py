"""Designs a lens by gradient ascent, through a propagator that calls FFTW.

It needs FFTW's headers and libraries: `apt-get install libfftw3-dev`. On a GPU it calls cuFFT, or
VkFFT (`libvkfft-dev`) if it is run as `focus.py vkfft`.
"""

import sys
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp

import ferrule

SIZE = 64
PITCH, WAVELENGTH, DISTANCE = 8e-6, 633e-9, 8e-3  # In metres.


CUDA_LIBRARIES = {"cufft": ["cufft"], "vkfft": ["cuda", "nvrtc"]}


def load_propagator(twin: str | None = None) -> ferrule.Op:
    """For the CPU, and with `twin` for CUDA too."""
    files = [Path(__file__).with_name(name) for name in ["fftw.cc", *[f"{twin}.cu"] * bool(twin)]]
    libraries = ["fftw3f", *(CUDA_LIBRARIES[twin] if twin else [])]
    propagate = ferrule.load(*files, libraries=libraries).propagate
    return propagate.with_transpose(partial(propagate, transposed=True), linear="field")


def transfer_function(size: int) -> jax.Array:
    """Fresnel's, for free space, on the padded grid."""
    frequency = jnp.fft.fftfreq(2 * size, PITCH)
    squared = frequency[:, None] ** 2 + frequency**2
    return jnp.exp(-1j * jnp.pi * WAVELENGTH * DISTANCE * squared)


def main() -> None:
    twin = [*sys.argv[1:], "cufft"][0] if jax.default_backend() == "gpu" else None
    propagate, transfer = load_propagator(twin), transfer_function(SIZE)

    def brightness(phase: jax.Array) -> jax.Array:
        """At the centre, as a multiple of the brightness of the plane wave that comes in."""
        return jnp.abs(propagate(jnp.exp(1j * phase), transfer)[SIZE // 2, SIZE // 2]) ** 2

    @jax.jit
    def improve(phase: jax.Array) -> jax.Array:
        slope = jax.grad(brightness)(phase)
        return phase + 0.5 * slope / jnp.abs(slope).max()

    phase = jnp.zeros((SIZE, SIZE))
    print(f"brightness with a flat plate: {brightness(phase):.1f}")
    for _ in range(40):
        phase = improve(phase)
    print(f"brightness with the lens: {brightness(phase):.1f}")


if __name__ == "__main__":
    main()
