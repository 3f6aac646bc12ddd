"""Builds CUDA source for the simulator, registers its handlers, and observes them."""
