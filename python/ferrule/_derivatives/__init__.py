"""The derivatives of kernels: what they take and give, and how they are built. Knows no JAX."""
