"""Splits JSON Lines, a JSON array or a run of objects into records, without holding them all."""

import io
import json
import math
import re
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import TextIO

from prefixledger.errors import BadInput
from prefixledger.usage.unpacking import MB, TooLarge, numbered

MAX_RECORD = 16 * MB
CHUNK = 2**18
# A whole object on a line of its own, other than the last one of an array.
OBJECT_LINE = re.compile(r"^\{.*\}[ \t]*$(?!\s*\])", re.MULTILINE)
SEPARATORS = re.compile(r"[\s,\[\]]*")


def head_of(text: TextIO) -> str:
    """The first lines, whole, by which to tell the format."""
    return text.read(CHUNK) + text.readline(MAX_RECORD)


def split(head: str, rest: TextIO, limit: float = math.inf) -> Iterator[tuple[int, str]]:
    """Each record with its line, or with its position where lines mean nothing."""
    start = head.strip()
    if start[:1] in "[{" and not ("\n" in start and OBJECT_LINE.search(start)):
        return numbered(_values(head, rest), limit)
    return (each for each in numbered(lines(head, rest), limit) if not each[1].isspace())


def lines(head: str, rest: TextIO) -> Iterator[str]:
    for line in chain(io.StringIO(head), iter(partial(rest.readline, MAX_RECORD), "")):
        if len(line) >= MAX_RECORD:
            raise TooLarge(f"A line is longer than {MAX_RECORD // MB} MB.")
        yield line


def _values(buffer: str, rest: TextIO) -> Iterator[str]:
    scan = json.JSONDecoder(parse_int=str).raw_decode
    number, end = 1, 0
    while True:
        start = SEPARATORS.match(buffer, end).end()  # type: ignore[union-attr]
        try:
            _, end = scan(buffer, start)
        except RecursionError:
            raise BadInput(f"Record {number} is nested too deeply.") from None
        except json.JSONDecodeError as error:
            buffer, end = buffer[start:], 0
            if len(buffer) >= MAX_RECORD:
                raise TooLarge(
                    f"Record {number} does not end within {MAX_RECORD // MB} MB."
                ) from None
            if more := rest.read(max(CHUNK, len(buffer))):
                buffer += more
            elif buffer:
                raise BadInput(f"Record {number} is not valid JSON: {error.msg}.") from None
            else:
                return
        else:
            yield buffer[start:end]
            number += 1
