"""A pytest plugin for `tools/sanitize.py`: this process gets instrumented modules and ops.

Its children, such as compilers, run as usual.
"""

import importlib.util
import os
import sys
from pathlib import Path

del os.environ["LD_PRELOAD"]


class InstrumentedFirst:
    """An editable install has a finder of its own, which a search path would not get ahead of."""

    @staticmethod
    def find_spec(name, path=None, target=None):
        package, _, module = name.partition(".")
        found = Path(os.environ["SANITIZED_MODULES"]).glob(f"{module}.*.so")
        library = next(found, None) if package == "ferrule" and module else None
        return library and importlib.util.spec_from_file_location(name, library)


sys.meta_path.insert(0, InstrumentedFirst)


def pytest_configure():
    from ferrule import _runtime
    from ferrule._build import flags

    assert Path(_runtime.__file__).parent == Path(os.environ["SANITIZED_MODULES"])
    flags.HOST += tuple(os.environ["SANITIZED_FLAGS"].split())
