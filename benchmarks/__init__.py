"""Ferrule beside the alternatives. `python -m benchmarks` prints the table."""
