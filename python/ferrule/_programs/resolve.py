"""Finds the op that a stored program names, among those that this process has loaded."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from ferrule import _runtime
from ferrule._programs.instance import KEY_VERSION, Definition, Instance
from ferrule._programs.tuning import Tuning

# From an op's name and its definition's identity to the definition, or None if it is not loaded.
Finder = Callable[[str, Mapping[str, Any]], Definition | None]

_finders: dict[str, Finder] = {}


def register_finder(origin: str, finder: Finder) -> None:
    _finders[origin] = finder


def find_instance(fields: Mapping[str, Any]) -> Instance:
    """The inverse of `Instance.describe`."""
    name, identity = fields["op"], fields["definition"]
    finder = _finders.get(identity["origin"])
    definition = finder(name, identity) if finder else None
    if definition is None:
        raise ValueError(
            f"{name}: this program calls an op that is not loaded; first load the same version "
            "of it, with the same options and order, as when the program was made"
        )
    return definition.instance(fields["arguments"])


def check_version(fields: Mapping[str, Any], newest: int, what: str) -> None:
    """Comes before any other stored field is read, as a later version may have changed them all."""
    if fields["version"] > newest:
        raise ValueError(
            f"ferrule: this program is newer than Ferrule: {what} has format version "
            f"{fields['version']}, but this Ferrule reads {newest}; run: pip install -U ferrule"
        )


def read_key(key: bytes) -> tuple[Instance, Tuning]:
    """What a program's key names. Raises `ValueError` with the cause."""
    try:
        fields = json.loads(key)
        check_version(fields, KEY_VERSION, "the name of an op")
        return find_instance(fields), Tuning.from_description(fields["tuning"])
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError, AttributeError):
        raise ValueError(f"ferrule: the attribute 'op' names no op: {key[:200]!r}") from None


def resolve(key: bytes, platform: str) -> _runtime.Program:
    instance, tuning = read_key(key)
    return instance.link(platform, tuning).program.result()


_runtime.resolver = resolve  # type: ignore[attr-defined]
