"""From an op's definition to the programs that the runtime calls. Knows nothing of JAX."""
