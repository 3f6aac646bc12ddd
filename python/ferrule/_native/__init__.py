"""Ops that are defined by C++ source: their glue, and how they are built."""
