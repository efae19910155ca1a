"""Splits JSON Lines, a JSON array or a run of objects into records, without holding them all."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import Any, TextIO

from prefixledger.documents.json_values import has_more_values
from prefixledger.errors import BadInput, TooManyValues
from prefixledger.providers.usage.unpacking import MB, InputTooLarge, check_count, number_records

MAX_RECORD = 16 * MB
MAX_RECORD_VALUES = 1_000_000
CHUNK = 2**18
SHORT_RECORD = 1000
DENSE_SPACING = 8
"""Ordinary JSON has far more characters than this for each list or object."""
# A whole object on a line of its own, other than the last one of an array.
OBJECT_LINE = re.compile(r"^\{.*\}[ \t]*$(?!\s*\])", re.MULTILINE)
SEPARATORS = re.compile(r"[\s,\[\]]*")


def describe_json_error(error: json.JSONDecodeError) -> str:
    """Return the error's message, without the ending that would lead into a position."""
    return error.msg.removesuffix(" at").removesuffix(" starting")


def check_values(record: str) -> None:
    """Refuse the JSON text of one record if decoding it would take too much memory."""
    if has_more_values(record, MAX_RECORD_VALUES):
        raise TooManyValues(f"more than {MAX_RECORD_VALUES:,} JSON values in one record")


def decode_cell(value: Any) -> Any:
    """Decode JSON that an export of a database holds as text. Anything else is left as it is."""
    if isinstance(value, str):
        check_values(value)
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def decode_object(record: dict[str, Any], key: str) -> Any:
    """Decode a cell that holds counts. It is refused if damaged, since they would be left out."""
    value = decode_cell(record.get(key))
    if isinstance(value, str) and value.lstrip().startswith("{"):
        raise BadInput("not valid JSON; check that the export did not cut it short", key)
    return value


def read_chunk(text: TextIO) -> str:
    """Read the next chunk of whole lines."""
    return text.read(CHUNK) + text.readline(MAX_RECORD)


def split_records(head: str, rest: TextIO, limit: float = math.inf) -> Iterator[tuple[int, str]]:
    """Yield each record with its line number, or with its position if it is not JSON Lines."""
    start = head.strip()
    if start.startswith(("[", "{")) and not ("\n" in start and OBJECT_LINE.search(start)):
        records = number_records(_split_values(_read_even_chunks(head, rest)), limit)
    else:
        records = (each for each in number_lines(head, rest, limit) if each[1].strip())
    return records if limit == math.inf else _limit_brackets(records)


def _limit_brackets(records: Iterator[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    """Refuse long records of little but brackets, which gzip to nothing and are slow to decode."""
    total = 0
    for number, record in records:
        if len(record) > SHORT_RECORD:
            brackets = record.count("[") + record.count("{")
            # The second test passes over brackets that are only text.
            if brackets * DENSE_SPACING > len(record) and has_more_values(record, brackets // 10):
                total += brackets
            if total > MAX_RECORD_VALUES:
                raise InputTooLarge(
                    f"By record {number} there are more than {MAX_RECORD_VALUES:,} lists and "
                    "objects with almost nothing in them. Leave them out, or send it in parts."
                )
        yield number, record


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


def _read_even_chunks(head: str, rest: TextIO) -> Iterator[str]:
    yield from (head[start : start + CHUNK] for start in range(0, len(head), CHUNK))
    yield from iter(partial(rest.read, CHUNK), "")


def _split_values(chunks: Iterator[str]) -> Iterator[str]:
    scan = json.JSONDecoder(parse_int=str).raw_decode
    buffer, number, end, open_arrays = "", 1, 0, 0
    while True:
        start = SEPARATORS.match(buffer, end).end()  # type: ignore[union-attr]
        open_arrays += buffer.count("[", end, start) - buffer.count("]", end, start)
        try:
            end = scan(buffer, start)[1]
        except RecursionError:
            raise BadInput(f"Record {number} is nested too deeply.") from None
        except json.JSONDecodeError as error:
            if has_more_values(buffer[start : error.pos], MAX_RECORD_VALUES):
                problem = f"Record {number} holds more than {MAX_RECORD_VALUES:,} JSON values."
                raise InputTooLarge(problem) from None
            buffer, end = buffer[start:], 0
            if more := _read_more(chunks, len(buffer), number):
                buffer += more
            elif buffer or open_arrays:
                problem = describe_json_error(error)
                raise BadInput(f"Record {number} is not valid JSON: {problem}.") from None
            else:
                return
        else:
            yield buffer[start:end]
            number += 1


def _read_more(chunks: Iterator[str], held: int, number: int) -> str:
    """Read enough to double the buffer, so that a long record is scanned only a few times.

    A record's values are counted between reads, so a read ends early if it may add many.
    """
    if held >= MAX_RECORD:
        raise InputTooLarge(f"Record {number} is not valid JSON of at most {MAX_RECORD // MB} MB.")
    more, values = [], 0
    for chunk in islice(chunks, 1 + held // CHUNK):
        more.append(chunk)
        if (values := values + sum(map(chunk.count, "{[,"))) > MAX_RECORD_VALUES // 2:
            break
    return "".join(more)
