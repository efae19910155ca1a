"""Moving the calls of queued batches into the events table, without duplicates, and back."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from time import time
from uuid import UUID

import msgspec
from django.utils import timezone

from metrics.events import (
    bulk,
    copies,
    duplicates,
    mappings,
    pending_calls,
    pending_rebuilds,
    queries,
    traces,
)
from metrics.events.calls import MERGED, UNATTRIBUTED, Call
from metrics.models import Batch, PendingVerdicts

BATCH_FIELDS = ("voided", "received_at", "requeued_at")
"""What `store_batches` reads of the batches that it is given."""
LIVE_SECONDS = 3600
"""A call that is newer than this is always added to the figures at once."""
MIN_BACKFILL = 1000
MAX_BACKFILL_DENSITY = 10
"""A backfill has at least `MIN_BACKFILL` older calls, and at most this many for each period."""

_CONTENTS = "SELECT id, voided, payload, digests FROM metrics_batch WHERE id = ANY(%(ids)s)"
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(list[Call]).decode


def store_batches(batches: Sequence[Batch]) -> None:
    """Store these batches' calls, or take them out again if the batch is voided.

    The caller must hold `AdvisoryLock.EVENTS`.
    """
    first, ids = batches[0], [batch.pk for batch in batches]
    requeued = [batch for batch in batches if batch.requeued_at]
    prefixes = _replace_span_calls([batch.pk for batch in requeued], first) if requeued else set()
    rows = list(bulk.fetch_rows(_CONTENTS, {"ids": ids}))
    # A batch that was voided and restored before its turn is in neither of these.
    leaving = {pk: digests for pk, voided, payload, digests in rows if voided and payload is None}
    arriving = {pk: _decode(payload) for pk, voided, payload, _ in rows if payload and not voided}
    if idle := set(ids).difference(leaving, arriving):
        waits = {"stored_with": first.pk} if prefixes else {}
        Batch.objects.filter(pk__in=idle).update(stored_at=timezone.now(), error="", **waits)
    if leaving:
        digests = {pk: copies.unpack_digests(packed) for pk, packed in leaving.items()}
        taken, changed = _remove_calls(digests, first)
        _mark_stored("payload", {pk: _encode(calls) for pk, calls in taken.items()}, first)
        prefixes |= changed
    if arriving:
        new = _add_calls(arriving, first)
        _mark_stored(
            "digests",
            {pk: copies.pack_digests(c.digest for c in calls) for pk, calls in arriving.items()},
            first,
        )
        if any(batch.pk in arriving for batch in requeued):
            prefixes |= {call.prefix_id for call in new}
    if prefixes:
        _queue_verdicts(prefixes, requeued, first)


def _replace_span_calls(requeued: list[UUID], first: Batch) -> set[int]:
    """Update the copies that were made from these batches' spans. Return their prefixes."""
    replays = traces.replay_split_traces(requeued)
    leaving, arriving = {}, {}
    for pk, _, payload, packed in bulk.fetch_rows(_CONTENTS, {"ids": list(replays)}):
        row, (digests, calls) = Batch.objects.filter(pk=pk), replays[pk]
        if payload:
            others = [call for call in _decode(payload) if call.digest not in digests]
            row.update(payload=_encode(others + calls))
        else:
            held = set(copies.unpack_digests(packed))
            leaving[pk], arriving[pk] = held & digests, calls
            row.update(digests=copies.pack_digests([*held - digests, *(c.digest for c in calls)]))
    if not leaving:
        return set()
    _, prefixes = _remove_calls(leaving, first)
    return prefixes | {call.prefix_id for call in _add_calls(arriving, first)}


def _add_calls(batches: copies.CallsByBatch, first: Batch) -> list[Call]:
    """Store the calls, and return the events that are new or have changed."""
    arrived = [call for calls in batches.values() for call in calls]
    digests = {call.digest for call in arrived}
    stored = {call.identity: call for call in queries.load_by_digest(digests)}
    new = arrived
    if stored or len(digests) < len(arrived):
        every = [*stored.values(), *arrived]
        counts = Counter(call.digest for call in every)
        copies.keep_copies(batches, stored.values(), {each for each in counts if counts[each] > 1})
        new = duplicates.merge_duplicates(every)
    mappings.apply_mappings(new)

    replaced: list[Call] = []
    merged: list[Call] = []
    if stored:
        new = [call for call in new if call != stored.get(call.identity)]
        merged = [call for call in new if call.identity in stored]
        replaced = [stored[call.identity] for call in merged]
        queries.delete_calls(call.identity for call in replaced)
        # A resend is not done until its first copy is in the figures.
        pending_rebuilds.wait_for_prefixes({call.prefix_id for call in stored.values()}, first.pk)
    queries.insert_calls(new)
    live, backfill = _split_backfill(new)
    pending_calls.queue_calls(live, replaced, first)
    # A use cannot be taken out of a cache run again, so the causes around a merge are rebuilt.
    inexact = [call for call in (*backfill, *merged, *replaced) if call.prefix_id > MERGED]
    pending_rebuilds.queue_calls(inexact, first.pk)
    return new


def _remove_calls(
    digests: Mapping[UUID, Collection[int]], first: Batch
) -> tuple[copies.CallsByBatch, set[int]]:
    """Take out these batches' copies. Return them, and the prefixes whose events changed."""
    stored = {
        call.identity: call for call in queries.load_by_digest(set().union(*digests.values()))
    }
    taken, remaining = copies.take_copies(digests, stored.values())
    merged = duplicates.merge_duplicates(remaining)
    mappings.apply_mappings(merged)
    unchanged = {call.identity for call in merged if call == stored.get(call.identity)}
    removed = [call for call in stored.values() if call.identity not in unchanged]
    added = [call for call in merged if call.identity not in unchanged]
    queries.delete_calls(call.identity for call in removed)
    queries.insert_calls(added)
    pending_rebuilds.wait_for_prefixes({call.prefix_id for call in merged}, first.pk)
    changed = [call for call in (*removed, *added) if call.prefix_id > MERGED]
    pending_rebuilds.queue_calls(changed, first.pk)
    return taken, {call.prefix_id for call in changed}


def _mark_stored(column: str, contents: Mapping[UUID, bytes], first: Batch) -> None:
    """Take batches off the queue. Each keeps either its `digests` or its `payload`."""
    emptied = "payload" if column == "digests" else "digests"
    statement = f"""
        UPDATE metrics_batch AS batch SET {column} = content, {emptied} = NULL, error = '',
            stored_at = %(now)s, stored_with = %(first)s
        FROM unnest(%(ids)b::uuid[], %(contents)b::bytea[]) AS given(id, content)
        WHERE batch.id = given.id RETURNING 1
    """
    given = {"ids": list(contents), "contents": list(contents.values())}
    bulk.fetch_rows(statement, given | {"now": timezone.now(), "first": first.pk})


def _queue_verdicts(prefixes: set[int], batches: list[Batch], first: Batch) -> None:
    since = min(batch.received_at for batch in batches)
    restored = not all(batch.voided for batch in batches)
    PendingVerdicts.objects.bulk_create(
        PendingVerdicts(prefix_id=prefix, batch=first, since=since, restored=restored)
        for prefix in prefixes
        if prefix > UNATTRIBUTED
    )


def _split_backfill(calls: list[Call]) -> tuple[list[Call], list[Call]]:
    """Set apart old calls that are spread thinly, since one rebuild at the end costs less."""
    since = time() - LIVE_SECONDS
    old = [call for call in calls if call.time < since]
    if len(old) >= MIN_BACKFILL:
        periods = {(call.prefix_id, call.quarter) for call in old}
        if len(old) <= MAX_BACKFILL_DENSITY * len(periods):
            return [call for call in calls if call.time >= since], old
    return calls, []
