"""Ferrule beside jax.numpy, ISPC, Numba and Enzyme, on ordinary kernels."""
