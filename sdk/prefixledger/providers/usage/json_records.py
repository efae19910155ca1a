"""Splits JSON Lines, a JSON array or a run of objects into records, without holding them all."""

import json
import math
import re
from collections.abc import Iterator
from itertools import chain
from typing import TextIO

from prefixledger.errors import BadInput
from prefixledger.providers.usage.unpacking import MB, InputTooLarge, check_count, number_records

MAX_RECORD = 16 * MB
CHUNK = 2**18
# A whole object on a line of its own, other than the last one of an array.
OBJECT_LINE = re.compile(r"^\{.*\}[ \t]*$(?!\s*\])", re.MULTILINE)
SEPARATORS = re.compile(r"[\s,\[\]]*")


def describe_json_error(error: json.JSONDecodeError) -> str:
    """Return the error's message, without the ending that would lead into a position."""
    return error.msg.removesuffix(" at").removesuffix(" starting")


def read_chunk(text: TextIO) -> str:
    """Read the next chunk of whole lines."""
    return text.read(CHUNK) + text.readline(MAX_RECORD)


def split_records(head: str, rest: TextIO, limit: float = math.inf) -> Iterator[tuple[int, str]]:
    """Yield each record with its line number, or with its position if it is not JSON Lines."""
    start = head.strip()
    if start.startswith(("[", "{")) and not ("\n" in start and OBJECT_LINE.search(start)):
        return number_records(_split_values(head, rest), limit)
    return ((number, line) for number, line in number_lines(head, rest, limit) if line.strip())


def number_lines(head: str, rest: TextIO, limit: float) -> Iterator[tuple[int, str]]:
    """Number the lines. Limits are checked once for each chunk, which is faster than per line."""
    return enumerate(chain.from_iterable(_split_chunks(head, rest, limit)), start=1)


def _split_chunks(chunk: str, rest: TextIO, limit: float) -> Iterator[list[str]]:
    total = 0
    while chunk:
        if len(chunk) >= MAX_RECORD:
            raise InputTooLarge(f"A line is longer than {MAX_RECORD // MB} MB.")
        found = chunk.removesuffix("\n").split("\n")
        check_count(total := total + len(found), limit)
        yield found
        chunk = read_chunk(rest)


def _split_values(buffer: str, rest: TextIO) -> Iterator[str]:
    scan = json.JSONDecoder(parse_int=str).raw_decode
    number, end, open_arrays = 1, 0, 0
    while True:
        start = SEPARATORS.match(buffer, end).end()  # type: ignore[union-attr]
        open_arrays += buffer.count("[", end, start) - buffer.count("]", end, start)
        try:
            _, end = scan(buffer, start)
        except RecursionError:
            raise BadInput(f"Record {number} is nested too deeply.") from None
        except json.JSONDecodeError as error:
            buffer, end = buffer[start:], 0
            if more := _read_more(rest, len(buffer), number):
                buffer += more
            elif buffer or open_arrays:
                problem = describe_json_error(error)
                raise BadInput(f"Record {number} is not valid JSON: {problem}.") from None
            else:
                return
        else:
            yield buffer[start:end]
            number += 1


def _read_more(rest: TextIO, held: int, number: int) -> str:
    """Read enough to double the buffer, so that a long record is scanned only a few times."""
    if held >= MAX_RECORD:
        raise InputTooLarge(f"Record {number} is not valid JSON of at most {MAX_RECORD // MB} MB.")
    return rest.read(max(CHUNK, held))
