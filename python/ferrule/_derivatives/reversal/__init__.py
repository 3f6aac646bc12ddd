"""Rewrites a kernel as its gradient: the same steps, and then each one backwards."""
