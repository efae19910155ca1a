"""Usage logs as files: JSON Lines, JSON, CSV or OTLP's JSON, gzipped or not."""

import math
import re
import sqlite3
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from hashlib import blake2b
from itertools import islice
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import astuple, replace

from prefixledger.errors import BadInput
from prefixledger.providers.usage import csv_records, json_records, otlp_json, traces
from prefixledger.providers.usage.date_order import FileLine, settle_dates
from prefixledger.providers.usage.event import UsageEvent, UsageTotals
from prefixledger.providers.usage.parsing import (
    MissingTime,
    count_record,
    get_usage,
    is_link,
    make_events,
    read_tariff,
)
from prefixledger.providers.usage.records import RecordSource, read_record
from prefixledger.providers.usage.schemas import UsageRecord
from prefixledger.providers.usage.unpacking import MB, ByteSource, decode_stream, unpack_stream

PART_SIZE = 10_000
PART_BYTES = 8 * MB
# A new field of events must not change the ids of rows that were loaded before it was added.
FIELDS_IN_ROW_ID = UsageEvent.__struct_fields__.index("media") + 1
TARIFFS_IN_ROW_ID = ("batch", "flex", "priority", "fast", "ultrafast", "us")
JSON_START = re.compile(r"\s*(\{|\[\s*[{\]]|\Z)")


class FilePart(NamedTuple):
    """One part of a file: its calls as JSON without prompt text, and its rejected lines."""

    records: list[tuple[int, bytes]]
    rejected: list[tuple[int, str]]
    skipped: list[int]
    """The lines that are understood but hold no usage, such as failed calls."""


def read_parts(
    file: ByteSource,
    *,
    time: float | None = None,
    labels: Mapping[str, str] | None = None,
    date_order: str = "",
) -> Iterator[FilePart]:
    """Read a file in parts. Each record gets a time and an id, so reloading changes nothing.

    `time` and `labels` (such as a prefix) go to records that lack them. Without `time`, a record
    that has none raises `MissingTime`. Without `date_order`, a file whose dates do not show their
    order raises `AmbiguousDates`.
    """
    lines = settle_dates(_read_lines(file), date_order)
    with closing(_RepeatCounter()) as repeats:
        while True:
            part, size = FilePart([], [], []), 0
            for line, record in islice(lines, PART_SIZE):
                try:
                    if record is None:
                        part.skipped.append(line)
                    elif isinstance(record, str):
                        part.rejected.append((line, record))
                    else:
                        encoded = _complete_record(record, time, labels or {}, repeats)
                        part.records.append((line, encoded))
                        size += len(encoded)
                except MissingTime:
                    problem = "it does not say when the call was made"
                    raise MissingTime(problem, f"line {line}") from None
                except BadInput as error:
                    part.rejected.append((line, str(error)))
                if size > PART_BYTES:
                    break
            if not any(part):
                return
            yield part


def _read_lines(file: ByteSource) -> Iterator[FileLine]:
    sources, prepare = _open_records(file)
    session: dict[str, Any] = {}
    for line, raw in sources:
        try:
            if (source := prepare(raw)) is None:
                yield line, None
                continue
            if isinstance(source, str) and otlp_json.EXPORT_START.match(source):
                yield from ((line, each) for each in _read_export(source))
                continue
            if (record := read_record(source, session)) and not is_link(record):
                count_record(record, source)
            yield line, record
        except BadInput as error:
            yield line, str(error)


def _read_export(export: str) -> Iterator[UsageRecord | str]:
    json_records.check_values(export)
    for number, span in enumerate(otlp_json.read_spans(export.encode(errors="replace")), start=1):
        try:
            yield traces.make_record(span)
        except BadInput as error:
            yield f"span {number}: {error}"


def check_size(file: ByteSource, *, max_bytes: int, max_lines: int) -> None:
    """Read to the end without parsing, so that a file past a limit is refused before any work."""
    deque(_open_records(file, max_bytes, max_lines)[0], maxlen=0)


def find_csv_header(head: str) -> csv_records.CsvHeader | None:
    return None if JSON_START.match(head) else csv_records.find_header(head)


def _open_records(
    file: ByteSource, max_bytes: float = math.inf, max_lines: float = math.inf
) -> tuple[Iterator[tuple[int, Any]], Callable[[Any], RecordSource | None]]:
    """Return the file's records and a function that prepares one. Content decides the format."""
    text = decode_stream(unpack_stream(file, max_bytes))
    head = json_records.read_chunk(text)
    if header := find_csv_header(head):
        columns = csv_records.CsvColumns(header)
        return csv_records.read_rows(header, head, text, max_lines), columns.read_row
    if not JSON_START.match(head) and not json_records.OBJECT_LINE.search(head):
        raise BadInput(
            "This is neither JSON nor CSV with a column such as input_tokens or prompt_tokens."
        )
    return json_records.split_records(head, text, max_lines), str


def _complete_record(
    record: UsageRecord, time: float | None, labels: Mapping[str, str], repeats: "_RepeatCounter"
) -> bytes:
    if not is_link(record):
        _complete_call(record, time, labels, repeats)
    try:
        return msgspec.json.encode(record)
    except UnicodeError:
        raise BadInput("a field is not valid Unicode; save the file as UTF-8") from None


def _complete_call(
    record: UsageRecord, time: float | None, labels: Mapping[str, str], repeats: "_RepeatCounter"
) -> None:
    call = make_events(record, time)[0]
    record.time = call.time
    if call.id is None:
        content = msgspec.msgpack.encode(_select_id_fields(call, record))
        digest = blake2b(content, digest_size=16).hexdigest()
        record.id = f"row-{digest}-{repeats.count(digest)}"
    attributed = call.version or call.prefix or call.release
    for name, value in labels.items():
        if not getattr(call, name) and not (attributed and name in ("version", "prefix")):
            setattr(record, name, value)


def _select_id_fields(call: UsageEvent, record: UsageRecord) -> object:
    """Return what a row's id is made of. Charges that stored ids never covered stay out of it."""
    if isinstance(call, UsageTotals):
        return call
    if call.tariff or call.media or record.stop_reason:
        usage = get_usage(record)
        words = read_tariff(record, usage).split()
        refused = record.stop_reason == "refusal" and not (call.output or usage.iterations)
        call = replace(
            call,
            tariff="unbilled" if refused else " ".join(w for w in words if w in TARIFFS_IN_ROW_ID),
            media=" ".join(word for word in call.media.split() if "_searches=" not in word),
        )
    return astuple(call)[:FIELDS_IN_ROW_ID]


class _RepeatCounter:
    """Counts identical rows, in a temporary database because a file may not fit in memory.

    An id made of a row's content and this count stays the same when other rows change or are added.
    """

    def __init__(self) -> None:
        self._database = sqlite3.connect("")
        self._database.execute("PRAGMA journal_mode = OFF")
        self._database.execute("CREATE TABLE seen (digest PRIMARY KEY, times) WITHOUT ROWID")

    def count(self, digest: str) -> int:
        return self._database.execute(
            "INSERT INTO seen VALUES (?, 1) "
            "ON CONFLICT (digest) DO UPDATE SET times = times + 1 RETURNING times",
            [digest],
        ).fetchone()[0]

    def close(self) -> None:
        self._database.close()
