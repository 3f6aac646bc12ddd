"""Where the package's own files are."""

from pathlib import Path


def include_dir() -> Path:
    """The folder to pass to a compiler so that it finds `<ferrule/ferrule.h>`."""
    package = Path(__file__).resolve().parent
    installed = package / "include"
    # An editable install runs from the checkout, where the headers lie beside `python/`.
    return installed if installed.is_dir() else package.parents[1] / "include"
