"""Derivative rules that the user attaches to an op."""
