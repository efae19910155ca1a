"""Merging nested spans that arrive in different batches.

Each trace's spans are kept for a day. If a later batch changes what an earlier span stands for, it
carries a superseded copy of that span. Its copies then depend on another batch, which may be
voided, so such a **split trace** is kept for as long as its events.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple
from uuid import UUID

import msgspec

from metrics.events import bulk, lifetimes
from metrics.events.calls import Call, digest_text
from metrics.events.nested_spans import Span, add_spans
from metrics.models import Batch, SplitTrace
from prefixledger.providers.usage.event import SpanLink, UsageEvent

MAX_TRACE_BYTES = 2**18
"""A trace that has grown to this size, about 1,500 model calls, starts afresh."""

# The insert locks each trace's row, so two batches of one trace are handled one after the other.
_APPEND = f"""
    WITH appended AS (
        INSERT INTO metrics_recenttrace AS trace (id, spans, received_at)
        SELECT id, substring(%(spans)b FROM start FOR size), now()
        FROM unnest(%(ids)s::bigint[], %(starts)s::int[], %(sizes)s::int[]) AS new(id, start, size)
        ORDER BY id
        ON CONFLICT (id) DO UPDATE SET received_at = now(), spans = CASE
            WHEN length(trace.spans) < {MAX_TRACE_BYTES} THEN trace.spans ELSE ''
        END || excluded.spans
        RETURNING id, spans, xmax <> 0 AS existed
    ) SELECT id, spans FROM appended WHERE existed
"""


class _Arrival(NamedTuple):
    """The spans of one trace that came in one batch."""

    batch_id: UUID
    spans: list[Span]


class Replay(NamedTuple):
    """The copies that a batch must hold in place of those that it has with `digests`."""

    digests: set[int]
    calls: list[Call]


_encode = msgspec.json.Encoder().encode_lines
_decode = msgspec.json.Decoder(_Arrival).decode_lines


def merge_nested(
    traced: Iterable[tuple[UsageEvent, Call]], links: Iterable[SpanLink], batch_id: UUID
) -> tuple[list[Call], int]:
    """Return the copies to store for a batch's spans, and how many spans repeat another of them."""
    traces: defaultdict[str, list[Span]] = defaultdict(list)
    copies: list[Call] = []
    for event, call in traced:
        if (link := event.span) and link.trace and link.id:
            has_response_id = event.id != link.trace + link.id
            traces[link.trace].append(Span(link.id, link.parent, call, has_response_id))
        else:
            copies.append(call)
    for link in links:
        if link.parent:  # A span with no parent lies between no others.
            traces[link.trace].append(Span(link.id, link.parent))
    earlier, repeats = _exchange_spans(traces, batch_id), 0
    for trace, spans in traces.items():
        if len(spans) == 1 and trace not in earlier:
            copies += [spans[0].call] if spans[0].call else []
            continue
        added, repeated = add_spans([], spans)
        if trace in earlier and add_spans(_join_spans(earlier[trace]), spans)[0] != added:
            _keep_split_trace(trace, [*earlier[trace], _Arrival(batch_id, spans)])
            added, repeated = add_spans(_join_spans(_drop_voided(earlier[trace])), spans)
        copies += added
        repeats += repeated
    lifetimes.assume_long_writes(copies)
    return copies, repeats


def replay_split_traces(batch_ids: Collection[UUID]) -> dict[UUID, Replay]:
    """Merge these batches' split traces again, as if only the unvoided batches had arrived."""
    rows = SplitTrace.objects.filter(batch_ids__overlap=list(batch_ids))
    replays: defaultdict[UUID, Replay] = defaultdict(lambda: Replay(set(), []))
    for spans in rows.values_list("spans", flat=True):
        arrivals = _decode(spans)
        digests = {span.call.digest for span in _join_spans(arrivals) if span.call}
        counted = _drop_voided(arrivals)
        for index, (batch_id, own) in enumerate(counted):
            replays[batch_id].digests.update(digests)
            replays[batch_id].calls.extend(add_spans(_join_spans(counted[:index]), own)[0])
    lifetimes.assume_long_writes(call for replay in replays.values() for call in replay.calls)
    return replays


def _join_spans(arrivals: Iterable[_Arrival]) -> list[Span]:
    return [span for arrival in arrivals for span in arrival.spans]


def _drop_voided(arrivals: list[_Arrival]) -> list[_Arrival]:
    rows = Batch.objects.filter(pk__in=[each.batch_id for each in arrivals], voided=True)
    voided = set(rows.values_list("pk", flat=True))
    return [each for each in arrivals if each.batch_id not in voided]


def _keep_split_trace(trace: str, arrivals: list[_Arrival]) -> None:
    # A trace that starts afresh has another first batch, and so gets another row.
    key = digest_text(f"{trace} {arrivals[0].batch_id}")
    batch_ids = [each.batch_id for each in arrivals]
    SplitTrace(id=key, batch_ids=batch_ids, spans=_encode(arrivals)).save()


def _exchange_spans(traces: Mapping[str, list[Span]], batch_id: UUID) -> dict[str, list[_Arrival]]:
    """Remember these spans, and return those that came before them in the same traces."""
    added, rows, start = {}, [], 1
    for trace, spans in traces.items():
        key, encoded = digest_text(trace), _encode([_Arrival(batch_id, spans)])
        added[key] = trace, encoded
        rows.append((key, start, len(encoded)))
        start += len(encoded)
    params = bulk.encode_arrays(rows, "ids", "starts", "sizes")
    joined = b"".join(encoded for _, encoded in added.values())
    return {
        added[key][0]: _decode(stored[: -len(added[key][1])])
        for key, stored in bulk.fetch_rows(_APPEND, params | {"spans": joined})
    }
