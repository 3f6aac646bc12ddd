"""Gives a legacy custom call the typed form, in which XLA passes on shapes and opaque bytes."""

from typing import Any

from jaxlib.mlir import ir

TYPED = 4  # The version of the custom call API.
VERSION = "ferrule_legacy_version"
_CONFIG = "mhlo.backend_config"


def attributes(version: int, opaque: Any) -> dict[str, Any]:
    return {VERSION: str(version), "opaque": opaque or b""} if version < TYPED else {}


def typed_config(op: Any) -> dict[str, Any]:
    """A custom call's attributes, or for a legacy one those that it gets in the typed form."""
    config = op.attributes.get(_CONFIG, op.attributes.get("backend_config"))
    if isinstance(config, ir.DictAttr):
        return {each.name: each.attr for each in config}
    version = op.attributes["api_version"].value if "api_version" in op.attributes else 1
    texts = attributes(version, config and config.value_bytes)
    return {name: ir.StringAttr.get(text) for name, text in texts.items()}


def make_typed(op: Any, config: dict[str, Any]) -> None:
    """In the way that JAX does."""
    op.attributes[_CONFIG] = ir.DictAttr.get(config)
    op.attributes["backend_config"] = ir.StringAttr.get("")
    op.attributes["api_version"] = ir.IntegerAttr.get(ir.IntegerType.get_signless(32), 1)
