"""Random kernels, compared with a reference that shares no code with Ferrule."""
