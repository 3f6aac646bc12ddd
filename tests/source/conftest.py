"""Fixtures for the tests of the reader."""

from compilers import use_compiler

__all__ = ["use_compiler"]
