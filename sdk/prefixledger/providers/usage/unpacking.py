"""Streams a request body or a file as bytes or text, undoing gzip and limiting its size."""

import gzip
import io
import json
import math
import zlib
from collections.abc import Iterable, Iterator
from typing import Any, Protocol, TextIO, TypeVar

from prefixledger.errors import BadInput

MB = 2**20
GZIP_MAGIC = b"\x1f\x8b"

T = TypeVar("T")


class InputTooLarge(BadInput):
    """The input is over a stated size limit."""


class ByteSource(Protocol):
    def read(self, size: int, /) -> bytes: ...


class _BoundedReader(io.RawIOBase):
    def __init__(self, source: ByteSource, limit: float) -> None:
        self.source, self.limit, self.size = source, limit, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            data = self.source.read(min(len(buffer), MB))
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise BadInput("The gzip data is damaged or cut short.") from None
        self.size += len(data)
        if self.size > self.limit:
            megabytes = self.limit / MB
            raise InputTooLarge(f"More than {megabytes:.0f} MB once unpacked. Send it in parts.")
        buffer[: len(data)] = data
        return len(data)


def unpack_stream(source: ByteSource, limit: float = math.inf) -> io.BufferedReader:
    """Undo gzip if the first bytes show it. File names and headers cannot be relied on."""
    stream: io.BufferedReader = io.BufferedReader(_BoundedReader(source, limit), MB // 4)
    if stream.peek(2).startswith(GZIP_MAGIC):
        return io.BufferedReader(_BoundedReader(gzip.GzipFile(fileobj=stream), limit), MB // 4)
    return stream


def decode_stream(stream: io.BufferedReader) -> TextIO:
    """Decode the stream. Invalid bytes spoil a record only if they are in one of its labels."""
    encoding = json.detect_encoding(stream.peek(4))
    errors = "surrogateescape" if encoding.startswith("utf-8") else "replace"
    return io.TextIOWrapper(stream, encoding, errors)


def number_records(records: Iterable[T], limit: float) -> Iterator[tuple[int, T]]:
    for each in enumerate(records, start=1):
        check_count(each[0], limit)
        yield each


def check_count(records: int, limit: float) -> None:
    if records > limit:
        raise InputTooLarge(f"More than {limit:,} records. Send them in parts.")
