"""What an op's parameter list says. Imports nothing else of the package."""
