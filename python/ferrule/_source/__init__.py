"""Reads the ops that a C++ or CUDA source declares."""

from ferrule._source.reading import Source, read_file, read_text

__all__ = ["Source", "read_file", "read_text"]
