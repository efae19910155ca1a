"""The OpenAPI 3.0 schema of an answer that is a msgspec struct."""

from typing import Any

import msgspec

_NULL = {"type": "null"}


def describe_struct(struct: type[msgspec.Struct]) -> dict[str, Any]:
    """Self-contained, so that its names cannot clash with those of serializers."""
    (root,), named = msgspec.json.schema_components([struct], ref_template="{name}")

    def convert(node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        if "$ref" in node:
            return convert(named[node["$ref"]])
        if _NULL in node.get("anyOf", ()):
            (known,) = (option for option in node["anyOf"] if option != _NULL)
            return convert(known) | {"nullable": True}
        return {key: convert(value) for key, value in node.items()}

    return convert(root)
