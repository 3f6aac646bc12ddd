"""Runs CUDA source on the CPU, so that GPU code can be tested with a host compiler alone."""

from ferrule.cudasim._register import register

__all__ = ["register"]
