"""Moving a batch's calls into the table of events, each one once."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain

import msgspec
from django.db import connection
from django.utils import timezone

from metrics import calls, dirty, duplicates, mappings
from metrics.calls import MERGED, Call
from metrics.models import Batch
from metrics.periods import QUARTER

_decode = msgspec.msgpack.Decoder(list[Call]).decode

_NEXT_TURNS = """
    SELECT DISTINCT in_prefix, quarter
    FROM unnest(%(prefixes)b::int[], %(quarters)b::int[], %(conversations)b::bigint[])
        AS late(in_prefix, since, of),
    LATERAL (
        SELECT quarter FROM metrics_event
        WHERE conversation = of AND quarter > since AND prefix_id + 0 = in_prefix
        ORDER BY quarter LIMIT 1
    ) AS next
"""


def store(batch: Batch) -> None:
    """The caller holds the lock on events, so nothing changes between the reading and writing."""
    arrived = _decode(batch.payload or b"")
    stored = list(calls.with_digests({call.digest for call in arrived}))
    rows = _merged(stored, arrived)
    mappings.place(rows)

    before = {_key(call): call for call in stored}
    new = [row for row in rows if before.get(_key(row)) != row] if before else rows
    old = [before[key] for key in map(_key, new) if key in before] if before else []
    _replace(old, new, batch)
    Batch.objects.filter(pk=batch.pk).update(stored_at=timezone.now(), payload=None, error="")


def _replace(old: Sequence[Call], new: Sequence[Call], batch: Batch) -> None:
    if old:
        calls.delete(old)
    calls.insert(new)
    counted = [call for call in chain(old, new) if call.prefix_id != MERGED]
    periods = {(call.prefix_id, int(call.time // QUARTER)) for call in counted}
    dirty.mark(dirty.collect(chain(periods, _next_turns(counted))), batch)


def _merged(stored: list[Call], arrived: list[Call]) -> list[Call]:
    copies = defaultdict(list)
    for call in chain(stored, arrived):
        copies[call.digest].append(call)
    if len(copies) == len(stored) + len(arrived):
        return arrived
    return [row for same in copies.values() for row in duplicates.merge(same)]


def _next_turns(changed: list[Call]) -> list[tuple[int, int]]:
    """A late call changes how the next one of its conversation is judged."""
    turns = {
        (c.prefix_id, c.quarter, c.conversation) for c in changed if c.conversation is not None
    }
    if not turns:
        return []
    columns = map(list, zip(*turns, strict=True))
    with connection.connection.cursor() as cursor:
        names = ("prefixes", "quarters", "conversations")
        return cursor.execute(_NEXT_TURNS, dict(zip(names, columns, strict=True))).fetchall()


def _key(call: Call) -> tuple[int, int, int]:
    return call.digest, call.input, call.named_id
