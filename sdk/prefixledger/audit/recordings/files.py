"""Splits a recording into its entries, without holding the whole file."""

import re
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from typing import Any, TextIO

from prefixledger.audit.recordings.json_entries import (
    CONTAINERS,
    OUTER_KEYS,
    RECORD_KEYS,
    JsonWalker,
    add_scope,
    decode_entry,
)
from prefixledger.audit.recordings.yaml_entries import YamlWalker
from prefixledger.errors import BadInput
from prefixledger.providers.usage import csv_records, json_records, langfuse, litellm
from prefixledger.providers.usage.unpacking import ByteSource, decode_stream, unpack_stream

Entries = Iterator[tuple[int, Any]]

_COLUMNS = (
    *litellm.COLUMNS,
    *langfuse.COLUMNS,
    *("proxy_server_request", "messages", "model_parameters", "input", "level"),
)
_YAML_START = re.compile(
    r"^(- )?(interactions|http_interactions|requests?|when):\s*(\[\]\s*)?$", re.MULTILINE
)
_CONTAINER_START = re.compile(
    r'\s*\{[^{}\[\]]{0,2000}?"(?:'
    rf'(?:{"|".join(OUTER_KEYS)})"\s*:\s*\{{|(?:{"|".join(CONTAINERS)})"\s*:\s*\[)'
)
_LIST_START = re.compile(r"\s*\[\s*[{\]]")
_INDENTED_START = re.compile(r"\s*\{[ \t]*\n")


def read_entries(log: ByteSource) -> tuple[str, Entries]:
    """Return what the entries are numbered by, and the entries. The content decides the format.

    An entry that cannot be read is given as its `BadInput`, so that the rest still can be.
    """
    text = decode_stream(unpack_stream(log))
    head = text.read(json_records.CHUNK)
    has_lines = "\n" in head.strip() and json_records.OBJECT_LINE.search(head)
    is_one_value = _CONTAINER_START.match(head) or _INDENTED_START.match(head)
    if _LIST_START.match(head) or (is_one_value and not has_lines):
        return "entry", enumerate(_expand_all(JsonWalker(head, text).read_entries()), 1)
    if not has_lines and _YAML_START.search(head):
        return "entry", enumerate(_expand_all(YamlWalker(head, text).read_entries()), 1)
    head += text.readline(json_records.MAX_RECORD)
    if not head.lstrip().startswith("{") and (header := csv_records.find_header(head)):
        rows = csv_records.read_rows(header, head, text, float("inf"))
        names = [_name_column(name) for name in header.names]
        return "line", ((line, dict(zip(names, row, strict=False))) for line, row in rows)
    if head.strip() and not (has_lines or head.lstrip().startswith("{")):
        raise BadInput("is not JSON Lines, JSON, HAR, a YAML cassette or CSV with token counts")
    return "line", _read_lines(head, text)


def _name_column(given: str) -> str:
    """Letter case, spaces and underscores make no difference to a column's name."""
    letters = re.sub(r"[\W_]", "", given.lower())
    return next((name for name in _COLUMNS if name.lower().replace("_", "") == letters), given)


def _read_lines(head: str, rest: TextIO) -> Entries:
    for line, record in json_records.split_records(head, rest):
        for entry in _expand(decode_entry(record)):
            yield line, entry


def _expand_all(values: Iterable[Any]) -> Iterator[Any]:
    return (entry for value in values for entry in _expand(value))


def _expand(value: Any, depth: int = 5) -> list[Any]:
    """List the entries of a value that was read whole, such as one line of an OTLP file."""
    if not (isinstance(value, dict) and depth):
        return [value]
    if "responses" in value and all(
        isinstance(value.get(k), list) for k in ("requests", "responses")
    ):
        pairs = zip_longest(value["requests"], value["responses"])  # LangChain's cassettes.
        return [{"request": request, "response": response} for request, response in pairs]
    if RECORD_KEYS.isdisjoint(value):
        for key, inner in value.items():
            if key in OUTER_KEYS and isinstance(inner, dict):
                return _expand(inner, depth - 1)
            if key in CONTAINERS and isinstance(inner, list):
                return [add_scope(e, value) for each in inner for e in _expand(each, depth - 1)]
    return [value]
