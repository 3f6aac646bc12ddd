"""The package's exceptions."""


class CompileError(Exception):
    """The source cannot be read or built. The message starts with the user's file and line."""

    __module__ = "ferrule"
