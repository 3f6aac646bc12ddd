"""Code that is built but not loaded, so that it can also be stored for another machine."""

import os
from dataclasses import dataclass
from pathlib import Path

from ferrule import _runtime
from ferrule._errors import CompileError
from ferrule._programs import namesakes


@dataclass(frozen=True)
class CodeFile:
    path: Path
    symbol: str
    family: str  # Codes that name the same family share their states.
    origin: str  # The source or the bundle, for messages.

    def open(self, op: str) -> _runtime.Code:
        try:
            with namesakes.guarded(self.path):
                return _runtime.Code.open(os.fsencode(self.path), self.symbol, self.family)
        except RuntimeError as error:
            raise CompileError(
                f"{self.origin}: {op} was built, but does not load: {error}"
            ) from None
