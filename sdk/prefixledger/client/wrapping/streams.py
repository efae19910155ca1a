"""Reading a response's bytes as they pass, whichever way the caller takes them from the SDK."""

import weakref
from abc import ABC, abstractmethod
from base64 import b64decode
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, closing, suppress
from functools import cache
from typing import Any

import msgspec

from prefixledger.client.wrapping.readers import ResponseReader

MAX_LINE_BYTES = 64 * 2**20


def tap_response(response: Any, reader: ResponseReader) -> None:
    """Give the body of an httpx response to `reader`: now if it has come, or else as it is read."""
    tap = ResponseTap(reader)
    if response.is_closed and not reader.hides_usage:
        for chunk in response.iter_bytes(2**20):  # A file may be too large to copy whole.
            tap.feed(chunk)
        tap.finish()
    else:
        attach_tap(response, tap)


def attach_tap(response: Any, tap: "BodyTap") -> None:
    """Pass the body of an open httpx response through `tap` as it is read."""
    # Methods set on the instance would make a cycle, and keep a dropped stream connected.
    response.__class__ = _make_tapped_class(response.__class__)
    response._ledger_tap = tap
    weakref.finalize(response, tap.finish).atexit = False


class BodyTap(ABC):
    is_reading = False

    @abstractmethod
    def feed(self, chunk: bytes) -> bytes:
        """Return the bytes that the caller should see."""

    def get_held_bytes(self) -> bytes:
        """Return the bytes that `feed` has not yet passed on."""
        return b""

    @abstractmethod
    def finish(self) -> None:
        """Called when the body ends or is given up, and perhaps more than once."""


class ResponseTap(BodyTap):
    """Splits a body into JSON objects. Its first byte shows how it is framed."""

    def __init__(self, reader: ResponseReader) -> None:
        self._reader = reader
        self._first_byte = b""
        self._buffer = bytearray()
        self._hiding = False

    def feed(self, chunk: bytes) -> bytes:
        self._first_byte = self._first_byte or chunk.lstrip()[:1]
        if self._reader.reads_lines and self._first_byte != b"{":
            return chunk
        self._buffer += chunk
        if self._reader.reads_lines:
            for line in self._take_lines(chunk):
                self._read(line)
        elif self._first_byte == b"\0":
            self._read_aws_frames()
        elif self._first_byte != b"{":
            shown = [line for line in self._take_lines(chunk) if self._read_event_line(line)]
            return b"".join(shown) if self._reader.hides_usage else chunk
        return chunk

    def get_held_bytes(self) -> bytes:
        """Return a last line that had no line break, and so has not been passed on."""
        return bytes(self._buffer) if self._reader.hides_usage and self._first_byte != b"{" else b""

    def finish(self) -> None:
        reader = self._reader
        if self._first_byte == b"{" and not reader.reads_lines:
            with suppress(ValueError, RecursionError):  # The caller may have read only a part.
                reader.response = msgspec.json.decode(self._buffer)
        else:
            self._read(self._buffer.removeprefix(b"data:"))
        self._buffer = bytearray()
        reader.end()

    def _take_lines(self, chunk: bytes) -> list[bytearray]:
        if b"\n" not in chunk and len(self._buffer) < MAX_LINE_BYTES:
            return []
        end = self._buffer.rfind(b"\n") + 1 or len(self._buffer)
        lines, self._buffer = self._buffer[:end], self._buffer[end:]
        return lines.splitlines(keepends=True)

    def _read_event_line(self, line: bytearray) -> bool:
        """Read a line of server-sent events, and say whether to show it to the caller."""
        if line.startswith(b"data:"):
            event = self._read(line[5:])
            self._hiding = bool(event.get("usage")) and not event.get("choices")
        elif self._hiding and line.isspace():  # The blank line that ends the hidden event.
            self._hiding = False
            return False
        return not self._hiding

    def _read_aws_frames(self) -> None:
        """A frame is its size, its headers' size, a checksum, headers, payload and a checksum."""
        while 16 <= (size := int.from_bytes(self._buffer[:4])) <= len(self._buffer):
            payload = self._buffer[12 + int.from_bytes(self._buffer[4:8]) : size - 4]
            del self._buffer[:size]
            with suppress(Exception):  # An error's frame holds no event.
                self._read(b64decode(msgspec.json.decode(payload)["bytes"]))

    def _read(self, text: bytes | bytearray) -> dict[str, Any]:
        with suppress(Exception):  # What we cannot read is still the caller's.
            item = msgspec.json.decode(text, type=dict)
            self._reader.read(item)
            return item
        return {}


@cache
def _make_tapped_class(kind: Any) -> type:
    """Every way to read a response's content goes through `iter_bytes` or `aiter_bytes`."""

    class TappedResponse(kind):
        _ledger_tap: BodyTap

        def iter_bytes(self, *arguments: Any, **options: Any) -> Iterator[bytes]:
            tap = self._ledger_tap
            try:
                with closing(super().iter_bytes(*arguments, **options)) as chunks:
                    tap.is_reading = True
                    for chunk in chunks:
                        tap.is_reading = False
                        if shown := tap.feed(chunk):
                            yield shown
                        tap.is_reading = True
                if rest := tap.get_held_bytes():
                    yield rest
            finally:
                tap.finish()

        async def aiter_bytes(self, *arguments: Any, **options: Any) -> AsyncIterator[bytes]:
            tap = self._ledger_tap
            try:
                async with aclosing(super().aiter_bytes(*arguments, **options)) as chunks:
                    tap.is_reading = True
                    async for chunk in chunks:
                        tap.is_reading = False
                        if shown := tap.feed(chunk):
                            yield shown
                        tap.is_reading = True
                if rest := tap.get_held_bytes():
                    yield rest
            finally:
                tap.finish()

        def close(self) -> None:
            self._finish_unless_reading()
            super().close()

        async def aclose(self) -> None:
            self._finish_unless_reading()
            await super().aclose()

        def __reduce_ex__(self, protocol: Any) -> Any:
            """An error may hold the response, and be pickled."""
            state = kind.__getstate__(self)
            del state["_ledger_tap"]
            return kind, (self.status_code,), state

        def _finish_unless_reading(self) -> None:
            # httpx closes a response by itself before it yields the last of the bytes.
            if not self._ledger_tap.is_reading:
                self._ledger_tap.finish()

    return TappedResponse
