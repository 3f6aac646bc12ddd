"""Ferrule's CUDA code beside hand-written CUDA, in figures that need no GPU."""
