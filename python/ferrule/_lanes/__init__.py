"""Runs a gang of invocations in the lanes of vector registers, by a masked twin of the kernel."""
