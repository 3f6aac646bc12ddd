"""Ferrule's own ops, which share a few generic targets."""

from typing import Any

from ferrule._check.calls import Site


def describe(site: Site, config: dict[str, Any]) -> Site:
    return site
