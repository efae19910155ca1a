"""Decodes an HTTP body, however a recorder stored it. The content decides, not the headers."""

import binascii
import re
import struct
import zlib
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from prefixledger.errors import BadInput
from prefixledger.providers.usage import json_records
from prefixledger.providers.usage.json_records import decode_cell
from prefixledger.providers.usage.streams import ResponseBody, as_object, merge_event
from prefixledger.providers.usage.unpacking import GZIP_MAGIC, MB

# The keys under which HAR and the VCR libraries keep a body's text.
_TEXT_KEYS = ("text", "string", "base64_string")
_HEX = re.compile(r"[0-9a-f]+")
_BASE64 = re.compile(r"(?:base64:)?([A-Za-z0-9+/=\r\n]{16,})")
_EVENT_LINE = re.compile(r"^(?:data: ?)?(\{.*\})\s*?$", re.MULTILINE)
_STREAM_START = re.compile(r"\s*(?:(?:data|event|id|retry)?:)")
_ZLIB_MAGIC = (b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda")
_FRAME_PRELUDE = struct.Struct(">III")  # The frame's length, its headers' length and a checksum.


def decode_json(text: str) -> Any:
    json_records.check_values(text)
    return msgspec.json.decode(text)


def decode_body(stored: Any) -> Any:
    """Return a body's JSON value, or the list of its events if it was streamed."""
    if isinstance(stored, dict):
        if len(stored) > 8 or "model" in stored or "input" in stored:
            return stored  # OpenAI's Responses API has a `text` of its own.
        texts = [stored[key] for key in _TEXT_KEYS if isinstance(stored.get(key), str | bytes)]
        stored = max(texts, key=len, default=stored)
    if isinstance(stored, str) and stored.startswith('["'):
        stored = decode_cell(stored)
    if isinstance(stored, list) and all(isinstance(chunk, str) for chunk in stored):
        stored = b"".join(map(_decode_text, stored))  # Polly and nock keep a body in chunks.
    if not isinstance(stored, str | bytes):
        return stored
    if isinstance(stored, str) and stored.startswith("{"):
        return _parse_text(stored)
    data = _decompress(_decode_text(stored) if isinstance(stored, str) else stored)
    if data.startswith(b"\0"):
        return list(_read_frames(data))
    return _parse_text(data.decode("utf-8-sig", "replace")) if data else None


def merge_reply(decoded: Any) -> ResponseBody:
    """Merge the events of a decoded response into one body."""
    reply: ResponseBody = {}
    for event in decoded if isinstance(decoded, list) else [decoded]:
        merge_event(reply, as_object(event))
    return reply


def _decode_text(text: str) -> bytes:
    with suppress(ValueError):
        if _HEX.fullmatch(text):
            return bytes.fromhex(text)
        if encoded := _BASE64.fullmatch(text):
            return b64decode(encoded[1])
    return text.encode(errors="replace")


def _decompress(data: bytes) -> bytes:
    limit = json_records.MAX_RECORD
    if data.startswith((GZIP_MAGIC, *_ZLIB_MAGIC)):
        try:
            data = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(data, limit + 1)
        except zlib.error:
            raise BadInput("the body's gzip data is damaged") from None
    if len(data) > limit:
        raise BadInput(f"the body is over {limit // MB} MB")
    return data


def _parse_text(text: str) -> Any:
    if not _STREAM_START.match(text):
        try:
            return decode_json(text)
        except msgspec.DecodeError:
            if not text.lstrip().startswith(("{", "[")):
                problem = "the body is not JSON; Brotli and Zstandard must be undone when recording"
                raise BadInput(problem) from None
            if not _EVENT_LINE.match(text):
                raise BadInput("the body is not valid JSON, and may be cut short") from None
    json_records.check_values(text)
    return [event for line in _EVENT_LINE.finditer(text) for event in _read_event(line[1])]


def _read_event(text: str) -> list[Any]:
    """Decode an event, unless it is one of the many that hold only a piece of the reply."""
    if '"usage' in text or '"error"' in text or '"bytes"' in text or '"fallback"' in text:
        with suppress(msgspec.DecodeError):
            return [decode_json(text)]
    return []


def _read_frames(data: bytes) -> Iterator[Any]:
    """Read the binary event stream of Bedrock, in which a model's own events are in base64."""
    start = 0
    while start + _FRAME_PRELUDE.size <= len(data):
        length, headers, _ = _FRAME_PRELUDE.unpack_from(data, start)
        if length <= _FRAME_PRELUDE.size:
            raise BadInput("the body is not an AWS event stream")
        payload = data[start + _FRAME_PRELUDE.size + headers : start + length - 4]
        for event in _read_event(payload.decode(errors="replace")):
            if isinstance(event, dict) and isinstance(event.get("bytes"), str):
                with suppress(binascii.Error):
                    yield from _read_event(b64decode(event["bytes"]).decode(errors="replace"))
            else:
                yield event
        start += length
