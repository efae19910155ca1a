"""Moving the calls of queued batches into the events table, without duplicates."""

from collections import defaultdict
from collections.abc import Sequence
from time import time

import msgspec
from django.utils import timezone

from metrics.events import bulk, duplicates, mappings, pending_calls, pending_rebuilds, queries
from metrics.events.calls import MERGED, Call
from metrics.models import Batch

LIVE_SECONDS = 3600
"""A call that is newer than this is always added to the figures at once."""
MIN_BACKFILL = 1000
MAX_BACKFILL_DENSITY = 10
"""A backfill has at least `MIN_BACKFILL` older calls, and at most this many for each period."""

_decode = msgspec.msgpack.Decoder(list[Call]).decode


def store_batches(batches: Sequence[Batch]) -> None:
    """Store the calls of these batches. The caller must hold `AdvisoryLock.EVENTS`."""
    rows, first = Batch.objects.filter(pk__in=[batch.pk for batch in batches]), batches[0]
    query = "SELECT payload FROM metrics_batch WHERE id = ANY(%(ids)s)"
    payloads = bulk.fetch_rows(query, {"ids": [batch.pk for batch in batches]})
    arrived = [call for (payload,) in payloads for call in _decode(payload)]
    digests = {call.digest for call in arrived}
    stored = {call.identity: call for call in queries.load_by_digest(digests)}
    has_duplicates = stored or len(digests) < len(arrived)
    new = _merge_duplicates([*stored.values(), *arrived]) if has_duplicates else arrived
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
    rows.update(stored_at=timezone.now(), payload=None, error="")


def _merge_duplicates(calls: list[Call]) -> list[Call]:
    copies = defaultdict(list)
    for call in calls:
        copies[call.digest].append(call)
    return [row for same in copies.values() for row in duplicates.merge_copies(same)]


def _split_backfill(calls: list[Call]) -> tuple[list[Call], list[Call]]:
    """Set apart old calls that are spread thinly, since one rebuild at the end costs less."""
    since = time() - LIVE_SECONDS
    old = [call for call in calls if call.time < since]
    if len(old) >= MIN_BACKFILL:
        periods = {(call.prefix_id, call.quarter) for call in old}
        if len(old) <= MAX_BACKFILL_DENSITY * len(periods):
            return [call for call in calls if call.time >= since], old
    return calls, []
