"""Moving batches' calls into the table of events, each one once."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import msgspec
from django.utils import timezone

from metrics.accounting import bulk, events
from metrics.accounting.calls import MERGED, Call
from metrics.ingest import dirty, duplicates, mappings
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


def store(batches: Sequence[Batch]) -> None:
    """The caller holds the lock on events, so nothing changes between the reading and writing."""
    rows = Batch.objects.filter(pk__in=[batch.pk for batch in batches])
    query = "SELECT payload FROM metrics_batch WHERE id = ANY(%(ids)s)"
    payloads = bulk.stream(query, {"ids": [batch.pk for batch in batches]})
    arrived = [call for (payload,) in payloads for call in _decode(payload)]
    digests = {call.digest for call in arrived}
    stored = {call.identity: call for call in events.with_digests(digests)}
    new = (
        _merged([*stored.values(), *arrived]) if stored or len(digests) < len(arrived) else arrived
    )
    mappings.place(new)

    # Even a plain resend marks its periods: it is not done until the first copy is in the figures.
    touched = [call for call in (*stored.values(), *new) if call.prefix_id != MERGED]
    periods = [*_periods_changed_by(touched), *_where_tasks_count(touched)]
    if stored:
        new = [call for call in new if call != stored.get(call.identity)]
        events.delete(call.identity for call in new if call.identity in stored)
    events.insert(new)
    if stored:
        periods += _where_tasks_count(touched)  # A merged copy may have moved back in time.
    dirty.mark(dirty.collect(periods), batches[0])
    rows.update(stored_at=timezone.now(), payload=None, error="")


def _merged(every: list[Call]) -> list[Call]:
    copies = defaultdict(list)
    for call in every:
        copies[call.digest].append(call)
    return [row for same in copies.values() for row in duplicates.merge(same)]


def _periods_changed_by(changed: list[Call]) -> Iterator[tuple[int, int]]:
    """Their own, and that of each conversation's next call, which is judged by the one before."""
    places = {(c.prefix_id, c.quarter, c.conversation) for c in changed}
    yield from {(prefix, quarter) for prefix, quarter, _ in places}
    if turns := [(prefix, quarter, of) for prefix, quarter, of in places if of is not None]:
        params = bulk.arrays(turns, "prefixes", "quarters", "conversations")
        yield from bulk.stream(_NEXT_TURNS, params)


def _where_tasks_count(changed: list[Call]) -> Iterator[tuple[int, int]]:
    if tasks := {(c.prefix_id, c.task) for c in changed if c.success and c.task is not None}:
        yield from bulk.stream(_LAST_SUCCESSES, bulk.arrays(tasks, "prefixes", "tasks"))
