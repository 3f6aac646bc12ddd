"""The package's exceptions."""


class CompileError(Exception):
    """The source cannot be read or built. The message starts with the user's file and line."""

    __module__ = "ferrule"

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message)
        #: All that the compiler printed, untrimmed. Empty where no compiler found the fault.
        self.log = log
