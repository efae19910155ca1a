"""Moving the calls of queued batches into the events table, without duplicates."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import msgspec
from django.utils import timezone

from metrics.events import bulk, duplicates, mappings, pending_rebuilds, queries
from metrics.events.calls import MERGED, Call
from metrics.models import Batch

_decode = msgspec.msgpack.Decoder(list[Call]).decode

_NEXT_TURNS = """
    SELECT DISTINCT in_prefix, quarter
    FROM unnest(%(prefixes)s::int[], %(quarters)s::int[], %(conversations)s::bigint[])
        AS late(in_prefix, since, of),
    LATERAL (
        SELECT quarter FROM metrics_event
        WHERE conversation = of AND quarter > since AND prefix_id + 0 = in_prefix
        ORDER BY quarter LIMIT 1
    ) AS next
"""
_LAST_SUCCESSES = """
    SELECT DISTINCT in_prefix, quarter
    FROM unnest(%(prefixes)s::int[], %(tasks)s::bigint[]) AS done(in_prefix, of), LATERAL (
        SELECT quarter FROM metrics_event
        WHERE task = of AND success AND NOT extra AND prefix_id + 0 = in_prefix
        ORDER BY time DESC LIMIT 1
    ) AS last
"""


def store_batches(batches: Sequence[Batch]) -> None:
    """Store the calls of these batches. The caller must hold `AdvisoryLock.EVENTS`."""
    rows = Batch.objects.filter(pk__in=[batch.pk for batch in batches])
    query = "SELECT payload FROM metrics_batch WHERE id = ANY(%(ids)s)"
    payloads = bulk.stream_rows(query, {"ids": [batch.pk for batch in batches]})
    arrived = [call for (payload,) in payloads for call in _decode(payload)]
    digests = {call.digest for call in arrived}
    stored = {call.identity: call for call in queries.load_by_digest(digests)}
    has_duplicates = stored or len(digests) < len(arrived)
    new = _merge_duplicates([*stored.values(), *arrived]) if has_duplicates else arrived
    mappings.apply_mappings(new)

    # Even a resend queues a rebuild, since it is not done until its first copy is in the figures.
    touched = [call for call in (*stored.values(), *new) if call.prefix_id != MERGED]
    periods = [*_find_changed_periods(touched), *_find_task_periods(touched)]
    if stored:
        new = [call for call in new if call != stored.get(call.identity)]
        queries.delete_calls(call.identity for call in new if call.identity in stored)
    queries.insert_calls(new)
    if stored:
        periods += _find_task_periods(touched)  # A merged copy may have moved back in time.
    pending_rebuilds.queue_periods(pending_rebuilds.group_periods(periods), batches[0])
    rows.update(stored_at=timezone.now(), payload=None, error="")


def _merge_duplicates(calls: list[Call]) -> list[Call]:
    copies = defaultdict(list)
    for call in calls:
        copies[call.digest].append(call)
    return [row for same in copies.values() for row in duplicates.merge_copies(same)]


def _find_changed_periods(changed: list[Call]) -> Iterator[tuple[int, int]]:
    """Yield these calls' periods, and those of their conversations' next calls."""
    keys = {(c.prefix_id, c.quarter, c.conversation) for c in changed}
    yield from {(prefix, quarter) for prefix, quarter, _ in keys}
    if turns := [(prefix, quarter, of) for prefix, quarter, of in keys if of is not None]:
        params = bulk.encode_arrays(turns, "prefixes", "quarters", "conversations")
        yield from bulk.stream_rows(_NEXT_TURNS, params)


def _find_task_periods(changed: list[Call]) -> Iterator[tuple[int, int]]:
    if tasks := {(c.prefix_id, c.task) for c in changed if c.success and c.task is not None}:
        yield from bulk.stream_rows(_LAST_SUCCESSES, bulk.encode_arrays(tasks, "prefixes", "tasks"))
