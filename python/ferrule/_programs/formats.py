"""The versions of what compiled and exported programs store."""

from collections.abc import Mapping
from typing import Any


def check_version(fields: Mapping[str, Any], newest: int, what: str) -> None:
    """Comes before any other field is read, as a later version may have changed them all."""
    if fields["version"] > newest:
        raise ValueError(
            f"ferrule: this program is newer than Ferrule: {what} has format version "
            f"{fields['version']}, but this Ferrule reads {newest}; run: pip install -U ferrule"
        )
