"""Runs compilers, through a cache. Knows nothing of ops or of JAX."""
