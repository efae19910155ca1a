"""Streams the entries out of one large JSON value, such as a HAR file or a trace export."""

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

import msgspec

from prefixledger.audit.recordings.bodies import decode_json
from prefixledger.audit.recordings.recorded import pick_field
from prefixledger.errors import BadInput
from prefixledger.providers.usage import json_records
from prefixledger.providers.usage.unpacking import MB

# The keys that lead from the top of a recording down to its entries: to an object, or to a list.
OUTER_KEYS = {"log", "trace"}
CONTAINERS = {
    *("entries", "interactions", "http_interactions", "data"),
    *("resourceSpans", "batches", "scopeSpans", "instrumentationLibrarySpans", "spans"),
}

RECORD_KEYS = {"request", "model", "messages"}  # An object with one of these is no container.

_SCOPE_KEYS = ("scope", "instrumentationLibrary")
_MAX_DEPTH = 10
_SEPARATORS = re.compile(r"[\s,:]*")
_STRING_BODY = re.compile(r'[^"\\]*(?:\\.[^"\\]*)*', re.DOTALL)
_QUOTE_OR_BRACKET = re.compile(r'["{}\[\]]')
_SCALAR = re.compile(r"[-+.\w]+")
_LOOKAHEAD = 1000  # Characters. A number or a word that starts in the buffer must end in it.
_scan_value = json.JSONDecoder(parse_int=str).raw_decode


class JsonWalker:
    def __init__(self, head: str, rest: TextIO) -> None:
        self._buffer, self._at, self._rest = head, 0, rest
        self._lines_before = 0

    def read_entries(self) -> Iterator[Any]:
        while self._peek():
            yield from self._walk(0)

    def _walk(self, depth: int) -> Iterator[Any]:
        opener = self._peek()
        if opener not in ("{", "[") or depth > _MAX_DEPTH:
            yield self._read_value()
            return
        self._at += 1
        if opener == "{":
            yield from self._walk_object(depth)
        else:
            while self._peek() != "]":
                yield from self._walk(depth + 1)
        self._at += 1

    def _walk_object(self, depth: int) -> Iterator[Any]:
        """Yield the entries inside an object, or else the object, which is then an entry itself."""
        fields: dict[str, str] = {}
        size, is_container = 0, False
        while self._peek() != "}":
            key = self._read_value()
            if not isinstance(key, str):
                raise self._make_error("a key is not text")
            opens = key in {"{": OUTER_KEYS, "[": CONTAINERS}.get(self._peek(), ())
            if opens and fields.keys().isdisjoint(RECORD_KEYS):
                is_container = True
                group = {name: decode_entry(fields[name]) for name in _SCOPE_KEYS if name in fields}
                yield from (add_scope(entry, group) for entry in self._walk(depth + 1))
                continue
            text, length = self._read_text()
            if (size := size + length + len(key) + 100) <= json_records.MAX_RECORD:
                fields[key] = text
        if size > json_records.MAX_RECORD and not is_container:
            yield BadInput(f"it is over {json_records.MAX_RECORD // MB} MB")
        elif not is_container:
            pairs = ",".join(f"{json.dumps(key)}:{text}" for key, text in fields.items())
            yield decode_entry("{" + pairs + "}")

    def _read_value(self) -> Any:
        return decode_entry(self._read_text()[0])

    def _read_text(self) -> tuple[str, int]:
        """Return the next value's text, which is incomplete if it is too long, and its length."""
        opener, start = self._peek(), self._at
        if opener not in ('"', "{", "["):
            if not (scalar := _SCALAR.match(self._buffer, start)):
                raise self._make_error("a value is missing" if opener else "it is cut short")
            self._at = scalar.end()
            return scalar[0], len(scalar[0])
        try:
            self._at = _scan_value(self._buffer, start)[1]
        except (ValueError, RecursionError):
            return self._read_long_text()
        return self._buffer[start : self._at], self._at - start

    def _read_long_text(self) -> tuple[str, int]:
        """Find the end of a value that runs past the buffer, by its quotes and brackets alone."""
        pieces, length, start = [], 0, self._at
        depth, in_string = 0, False
        while True:
            if in_string:
                self._at = _STRING_BODY.match(self._buffer, self._at).end()  # type: ignore[union-attr]
                mark = '"' if self._buffer.startswith('"', self._at) else ""
            else:
                found = _QUOTE_OR_BRACKET.search(self._buffer, self._at)
                mark, self._at = (found[0], found.start()) if found else ("", len(self._buffer))
            if mark:
                self._at += 1
                in_string ^= mark == '"'
                depth += (mark in "{[") - (mark in "}]")
                if depth or in_string:
                    continue
            if (length := length + self._at - start) <= json_records.MAX_RECORD:
                pieces.append(self._buffer[start : self._at])
            if mark:
                return "".join(pieces), length
            if not self._read_more():
                raise self._make_error("it is cut short")
            start = 0

    def _peek(self) -> str:
        """Move to the next value or closing bracket, and return its first character."""
        while True:
            self._at = _SEPARATORS.match(self._buffer, self._at).end()  # type: ignore[union-attr]
            if len(self._buffer) - self._at > _LOOKAHEAD or not self._read_more():
                return self._buffer[self._at : self._at + 1]

    def _read_more(self) -> bool:
        more = self._rest.read(json_records.CHUNK)
        if more:
            self._lines_before += self._buffer.count("\n", 0, self._at)
            self._buffer, self._at = self._buffer[self._at :] + more, 0
        return bool(more)

    def _make_error(self, problem: str) -> BadInput:
        line = self._lines_before + self._buffer.count("\n", 0, self._at) + 1
        return BadInput(f"is not valid JSON: {problem}", f"line {line}")


def add_scope(entry: Any, group: dict[str, Any]) -> Any:
    """Tell a span which instrumentation made it, since some count their tokens differently."""
    scope = pick_field(group, *_SCOPE_KEYS)
    return entry | {"scope": scope} if scope and isinstance(entry, dict) else entry


def decode_entry(text: str) -> Any:
    """Return the JSON value, or the `BadInput` that says why there is none."""
    try:
        return decode_json(text)
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        return BadInput(str(error))
