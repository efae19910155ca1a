"""Streams the interactions out of a YAML cassette. No tag in it is ever run."""

import re
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, TextIO

import yaml

from prefixledger.audit.recordings.json_entries import CONTAINERS
from prefixledger.documents.json_values import MAX_DEPTH
from prefixledger.errors import BadInput
from prefixledger.providers.usage import json_records
from prefixledger.providers.usage.unpacking import MB

_VALUE_BYTES = 16  # What a value counts for beside its text, which also limits their number.
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,18})(\.[0-9]{1,20})?")


class YamlWalker:
    """PyYAML's loader holds the whole file, and refuses the tags that recorders write."""

    def __init__(self, head: str, rest: TextIO) -> None:
        self._head, self._rest = head, rest
        self._events: Iterator[Any] = yaml.parse(self, yaml.CSafeLoader)  # type: ignore[arg-type]
        self._anchors: dict[str, tuple[Any, int]] = {}  # Each value, and its size.
        self._anchored_size = self._entry_size = self._unparsed_size = 0

    def read(self, size: int) -> bytes:
        """Feed the parser, which would otherwise take in a value of any length."""
        text, self._head = self._head or self._rest.read(size), ""
        self._unparsed_size += len(text)
        if self._unparsed_size > 2 * json_records.MAX_RECORD:
            raise BadInput(f"has a YAML value over {json_records.MAX_RECORD // MB} MB")
        return text.encode(errors="replace")

    def read_entries(self) -> Iterator[Any]:
        try:
            for event in self._events:
                if isinstance(event, yaml.SequenceStartEvent):
                    yield from self._read_list()
                elif isinstance(event, yaml.MappingStartEvent):
                    yield from self._read_document()
        except yaml.YAMLError as error:  # Its message could quote a header.
            mark = getattr(error, "problem_mark", None)
            raise BadInput("is not valid YAML", f"line {mark.line + 1}" if mark else "") from None

    def _read_document(self) -> Iterator[Any]:
        fields, is_container, self._entry_size = {}, False, 0
        for event in self._read_children():
            key, value = str(self._build(event, 1)), next(self._events)
            if key in CONTAINERS and isinstance(value, yaml.SequenceStartEvent):
                is_container = True
                yield from self._read_list()
            else:
                fields[key] = self._build(value, 1)
        if not is_container:
            yield fields

    def _read_list(self) -> Iterator[Any]:
        for event in self._read_children():
            self._entry_size = 0
            yield self._build(event, 1)

    def _read_children(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            self._unparsed_size = 0
            yield event

    def _build(self, event: Any, depth: int) -> Any:
        before = self._entry_size
        if isinstance(event, yaml.AliasEvent):
            value, size = self._anchors.get(str(event.anchor), (None, -1))
            if size < 0:
                raise _make_error("an alias refers to no earlier value", event)
            self._count(size, event)
            return value
        self._count(_VALUE_BYTES + len(getattr(event, "value", "")), event)
        if depth > 2 * MAX_DEPTH:
            raise _make_error("it is nested too deeply", event)
        if isinstance(event, yaml.ScalarEvent):
            value = _read_scalar(event)
        else:
            value = [self._build(child, depth + 1) for child in self._read_children()]
            if isinstance(event, yaml.MappingStartEvent):
                pairs = zip(value[::2], value[1::2], strict=True)
                value = {str(key): item for key, item in pairs}
        if event.anchor:
            self._anchors[event.anchor] = value, self._entry_size - before
            self._anchored_size += self._entry_size - before + len(event.anchor)
        return value

    def _count(self, size: int, event: Any) -> None:
        """An alias counts as all that it stands for, and anchors are kept until the file ends."""
        self._entry_size += size
        limit = json_records.MAX_RECORD
        if max(self._entry_size, self._anchored_size) > limit:
            raise _make_error(f"an interaction, or all the anchors, exceed {limit // MB} MB", event)


def _read_scalar(event: yaml.ScalarEvent) -> Any:
    if event.tag and event.tag.endswith("binary"):
        with suppress(ValueError):
            return b64decode(event.value)
    if event.style or event.tag:
        return event.value
    if _NUMBER.fullmatch(event.value):
        return float(event.value) if "." in event.value else int(event.value)
    return _WORDS.get(event.value, event.value)


def _make_error(problem: str, event: Any) -> BadInput:
    return BadInput(problem, f"line {event.start_mark.line + 1}")
