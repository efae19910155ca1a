"""The queue of calls that are stored but not yet in their prefix's figures."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from uuid import UUID

import msgspec

from metrics.events import bulk, pending_rebuilds
from metrics.events.calls import MERGED, Call
from metrics.models import Batch, PendingCalls

_decode = msgspec.msgpack.Decoder(tuple[list[Call], list[Call]]).decode


def queue_calls(added: Iterable[Call], removed: Iterable[Call], batch: Batch) -> None:
    """Queue the rows that storing added, and the rows that they replaced."""
    changes: defaultdict[int, tuple[list[Call], list[Call]]] = defaultdict(lambda: ([], []))
    for side, calls in enumerate((added, removed)):
        for call in calls:
            changes[call.prefix_id][side].append(call)
    rows = (
        (prefix, batch.pk, sum(map(len, change)), msgspec.msgpack.encode(change))
        for prefix, change in changes.items()
        if prefix > MERGED
    )
    bulk.copy_rows(PendingCalls._meta.db_table, ("prefix_id", "batch_id", "size", "payload"), rows)


def take_calls(prefix_ids: Collection[int]) -> tuple[list[Call], list[Call], list[UUID]]:
    """Empty these prefixes' queue. Return the calls added, those removed, and their batches."""
    added: dict[tuple, Call] = {}
    removed: list[Call] = []
    batch_ids: dict[UUID, None] = {}
    for batch_id, new, gone in _take_rows(prefix_ids):
        # A call that was replaced before it reached the figures has nothing to subtract.
        removed += [call for call in gone if not added.pop((call.prefix_id, call.identity), None)]
        added |= {(call.prefix_id, call.identity): call for call in new}
        batch_ids[batch_id] = None
    return list(added.values()), removed, list(batch_ids)


def convert_to_rebuilds(prefix_ids: Collection[int]) -> None:
    """Empty these prefixes' queue, and queue a rebuild of whatever its calls affect."""
    for batch_id, added, removed in _take_rows(prefix_ids):
        pending_rebuilds.queue_calls([*added, *removed], batch_id)


def _take_rows(prefix_ids: Collection[int]) -> Iterator[tuple[UUID, list[Call], list[Call]]]:
    query = f"""
        WITH taken AS (
            DELETE FROM {PendingCalls._meta.db_table} WHERE prefix_id = ANY(%(of)s) RETURNING *
        ) SELECT batch_id, payload FROM taken ORDER BY id
    """
    for batch_id, payload in bulk.fetch_rows(query, {"of": list(prefix_ids)}):
        yield batch_id, *_decode(payload)
