"""Reads the model calls out of what people record: logs, HAR files, cassettes and traces."""

import heapq
from collections.abc import Iterator
from typing import Any

import msgspec

from prefixledger.audit.calls import LoggedCall, make_call
from prefixledger.audit.recordings import exchanges, feeds, files
from prefixledger.audit.recordings.recorded import Failed, RecordedCall, Unrelated
from prefixledger.audit.recordings.spans import SpanCollector, is_span
from prefixledger.audit.report import LogGaps
from prefixledger.errors import BadInput
from prefixledger.providers import request_bodies
from prefixledger.providers.usage.unpacking import MB, ByteSource

SORTED_CALLS = 1000
SORTED_BYTES = 30 * MB

_UNREADABLE = (ValueError, RecursionError, msgspec.DecodeError)


def read_calls(log: ByteSource, gaps: LogGaps, model: str) -> Iterator[LoggedCall | RecordedCall]:
    """Yield the calls in order of time, and count in `gaps` what cannot be used.

    A record that has nothing to compare stays a `RecordedCall`, for the sake of its usage.
    """
    waiting: list[tuple[float, int, LoggedCall]] = []
    held = backwards = number = 0
    time, sorted_whole = 0.0, True
    for number, recorded in enumerate(_read_recorded(log, gaps), 1):
        call = make_comparable(recorded, gaps, model)
        if call is None:
            yield recorded
            continue
        backwards += (call.time or time) < time
        time = call.time or time
        heapq.heappush(waiting, (time, number, call))
        held += call.memory_size
        while len(waiting) > SORTED_CALLS or held > SORTED_BYTES:
            oldest = heapq.heappop(waiting)[2]
            sorted_whole = False
            held -= oldest.memory_size
            yield oldest
    gaps.newest_first = 2 * backwards > number and not sorted_whole
    yield from (call for _, _, call in sorted(waiting))


def _read_recorded(log: ByteSource, gaps: LogGaps) -> Iterator[RecordedCall]:
    gaps.unit, entries = files.read_entries(log)
    spans = SpanCollector()
    for line, entry in entries:
        try:
            if isinstance(entry, BadInput):
                raise entry
            if is_span(entry):
                yield from spans.add(line, entry)
            else:
                yield _read_entry(line, entry)
        except Failed:
            gaps.failed += 1
        except Unrelated:
            gaps.unrelated += 1
        except _UNREADABLE as error:
            gaps.skipped.add(line, str(error))
    yield from spans.flush()


def _read_entry(line: int, entry: Any) -> RecordedCall:
    if not isinstance(entry, dict):
        raise BadInput(exchanges.NO_REQUEST)
    return feeds.read_feed_record(line, entry) or exchanges.read_exchange(line, entry)


def make_comparable(recorded: RecordedCall, gaps: LogGaps, model: str) -> LoggedCall | None:
    if recorded.usage_problem:
        gaps.unread_usage.add(recorded.line, recorded.usage_problem)
    if recorded.body is None:
        tally = gaps.uncompared if recorded.is_call else gaps.skipped
        tally.add(recorded.line, recorded.body_problem)
        return None
    try:
        return make_call(
            recorded.body,
            request_bodies.read_model({"model": recorded.model or model}),
            line=recorded.line,
            time=recorded.time,
            counts=recorded.counts,
            passes=recorded.passes,
            verbatim=recorded.verbatim,
        )
    except _UNREADABLE as error:
        tally = gaps.uncompared if recorded.counts else gaps.skipped
        tally.add(recorded.line, str(error))
        return None
