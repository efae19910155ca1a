"""Remembering which batch sent which copy of a call, so that a batch can be taken out again.

A stored batch keeps only the digests of its calls. Most calls arrive once, and their event is all
that there is to remember. A call that arrives again has each of its copies kept in `Copy`.
"""

import struct
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple
from uuid import UUID

import msgspec
from msgspec.structs import replace

from metrics.events import bulk
from metrics.events.calls import SUPERSEDED, Call
from metrics.models import Copy

CallsByBatch = Mapping[UUID, list[Call]]

_TABLE = Copy._meta.db_table
_WITH_DIGESTS = f"FROM {_TABLE} WHERE digest = ANY(%(of)s::bigint[])"
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Call).decode


class TakenCopies(NamedTuple):
    taken: CallsByBatch
    remaining: list[Call]


def pack_digests(digests: Iterable[int]) -> bytes:
    distinct = set(digests)
    return struct.pack(f"<{len(distinct)}q", *distinct)


def unpack_digests(packed: bytes) -> Sequence[int]:
    return struct.unpack(f"<{len(packed) // 8}q", packed)


def keep_copies(arrived: CallsByBatch, stored: Collection[Call], repeated: Collection[int]) -> None:
    """Keep the copies with `repeated` digests, including the events that had no copy until now."""
    query = f"SELECT DISTINCT digest {_WITH_DIGESTS}"
    kept = {digest for (digest,) in bulk.fetch_rows(query, _encode_digests(repeated))}
    rows: list[tuple[int, UUID | None, bytes]] = [
        (call.digest, None, _encode(_as_sent(call))) for call in stored if call.digest not in kept
    ]
    for batch_id, calls in arrived.items():
        rows += ((c.digest, batch_id, _encode(c)) for c in calls if c.digest in repeated)
    bulk.copy_rows(_TABLE, ("digest", "batch_id", "call"), rows)


def take_copies(digests: Mapping[UUID, Collection[int]], stored: Collection[Call]) -> TakenCopies:
    """Remove these batches' copies. `stored` are the events that have any of their digests."""
    wanted = _encode_digests({call.digest for call in stored})
    rows = list(bulk.fetch_rows(f"SELECT id, digest, batch_id, call {_WITH_DIGESTS}", wanted))
    named = {(digest, batch_id) for _, digest, batch_id, _ in rows}
    # A batch that sent a call, but is named by none of its copies, sent the first one.
    first_senders = {
        digest: batch_id
        for batch_id, sent in digests.items()
        for digest in sent
        if (digest, batch_id) not in named
    }
    taken: dict[UUID, list[Call]] = {batch_id: [] for batch_id in digests}
    remaining, taken_ids = [], []
    for pk, digest, batch_id, call in rows:
        if (sender := batch_id or first_senders.get(digest)) in taken:
            taken[sender].append(_decode(call))
            taken_ids.append(pk)
        else:
            remaining.append(_decode(call))
    copied = {digest for digest, _ in named}
    for call in stored:
        if call.digest not in copied:
            taken[first_senders[call.digest]].append(_as_sent(call))
    statement = f"DELETE FROM {_TABLE} WHERE id = ANY(%(ids)s::bigint[])"
    bulk.execute_sql(statement, bulk.encode_arrays(zip(taken_ids), "ids"))
    return TakenCopies(taken, remaining)


def _as_sent(event: Call) -> Call:
    """Undo what storing added to a call."""
    prefix_id = SUPERSEDED if event.prefix_id == SUPERSEDED else event.named_prefix_id
    return replace(event, prefix_id=prefix_id, conflict=False)


def _encode_digests(digests: Iterable[int]) -> dict[str, str]:
    return bulk.encode_arrays(zip(digests), "of")
