"""The primitive behind every op, and its rules."""
