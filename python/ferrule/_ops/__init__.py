"""The Python face of an op: it checks a call against the signature, and binds the primitive."""
