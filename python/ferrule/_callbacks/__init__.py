"""Python functions that run on XLA's buffers."""
