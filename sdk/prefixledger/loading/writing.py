"""Writes a document as a file that people can edit, and that loads back as the same version."""

import io
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import DoubleQuotedScalarString, LiteralScalarString

from prefixledger.documents.document import Document
from prefixledger.documents.json_values import dump_compact
from prefixledger.errors import BadInput
from prefixledger.loading.parsing import parse_yaml


def write_document(document: Document, path: Path) -> None:
    text = format_json(document) if path.suffix.lower() == ".json" else format_yaml(document)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())


def format_json(document: Document) -> str:
    return json.dumps(document.data, indent=2, ensure_ascii=False) + "\n"


def format_yaml(document: Document) -> str:
    """Write multi-line text as literal blocks, unless those would not load back exactly."""
    readable = _dump_yaml(document.data, blocks=True)
    with suppress(BadInput):
        if dump_compact(parse_yaml(readable)) == document.stored:
            return readable
    return _dump_yaml(document.data, blocks=False)


def _dump_yaml(data: Any, blocks: bool) -> str:
    yaml, out = YAML(), io.StringIO()
    yaml.width = 2**31
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.dump(_style_value(data, blocks), out)
    return out.getvalue()


def _style_value(value: Any, blocks: bool) -> Any:
    if isinstance(value, dict):
        return {_style_value(key, False): _style_value(item, blocks) for key, item in value.items()}
    if isinstance(value, list):
        return [_style_value(item, blocks) for item in value]
    if not isinstance(value, str) or value.isprintable():
        return value
    is_block = blocks and "\n" in value and value.replace("\n", "").replace("\t", "").isprintable()
    return LiteralScalarString(value) if is_block else DoubleQuotedScalarString(value)
