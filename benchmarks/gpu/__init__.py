"""Ferrule on a GPU, beside `jax.numpy`, hand-written CUDA and a copy."""
