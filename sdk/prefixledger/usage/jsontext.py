"""Splits JSON Lines, a JSON array or a run of objects into records, without holding them all."""

import io
import json
import re
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import TextIO

from prefixledger.errors import BadInput
from prefixledger.usage.unpacking import MB, TooLarge

MAX_RECORD = 16 * MB
CHUNK = 2**18
# A whole object on a line of its own, other than the last one of an array.
OBJECT_LINE = re.compile(r"^\{.*\}[ \t]*$(?!\s*\])", re.MULTILINE)
SEPARATORS = re.compile(r"[\s,\[\]]*")


def head_of(text: TextIO) -> str:
    """The first lines, whole, by which to tell the format."""
    return text.read(CHUNK) + text.readline(MAX_RECORD)


def split(head: str, rest: TextIO) -> Iterator[tuple[int, str]]:
    """Each record with its line, or with its position where lines mean nothing."""
    start = head.strip()
    if start[:1] in "[{" and not ("\n" in start and OBJECT_LINE.search(start)):
        return _values(head, rest)
    return (
        (number, line) for number, line in enumerate(lines(head, rest), 1) if not line.isspace()
    )


def lines(head: str, rest: TextIO) -> Iterator[str]:
    for line in chain(io.StringIO(head), iter(partial(rest.readline, MAX_RECORD), "")):
        if len(line) >= MAX_RECORD:
            raise TooLarge(f"a line is longer than {MAX_RECORD // MB} MB")
        yield line


def _values(buffer: str, rest: TextIO) -> Iterator[tuple[int, str]]:
    scan = json.JSONDecoder(parse_int=str).raw_decode
    number, end = 1, 0
    while True:
        start = SEPARATORS.match(buffer, end).end()  # type: ignore[union-attr]
        try:
            _, end = scan(buffer, start)
        except RecursionError:
            raise BadInput(f"record {number} is nested too deeply") from None
        except json.JSONDecodeError as error:
            buffer, end = buffer[start:], 0
            if more := rest.read(max(CHUNK, len(buffer))) if len(buffer) < MAX_RECORD else "":
                buffer += more
                continue
            if not buffer:
                return
            raise BadInput(
                f"record {number} is not valid JSON under {MAX_RECORD // MB} MB: {error.msg}"
            ) from None
        yield number, buffer[start:end]
        number += 1
