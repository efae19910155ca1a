"""Storing and looking up labels. Their id is a hash of their text, so it is safe to cache."""

from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from hashlib import blake2b
from operator import attrgetter
from typing import Any

import msgspec

from metrics.events import bulk
from metrics.events.calls import Call
from metrics.models import Labels

NAMES = ("model", "provider", "tariff", "environment", "caller", "key", "miss_reason")
"""An id is a digest of the labels in this order."""
MAX_CACHED = 50_000

_read_texts = attrgetter(*NAMES)
_cached: dict[int, Mapping[str, Any]] = {}


def load_labels(ids: Collection[int]) -> Mapping[int, Mapping[str, Any]]:
    """Return the texts of these labels, with one query for all that are not cached."""
    found = {pk: _cached.get(pk, {}) for pk in ids}
    if missing := [pk for pk, texts in found.items() if not texts]:
        rows = Labels.objects.filter(pk__in=missing).values("pk", *NAMES)
        found |= {row.pop("pk"): row for row in rows}
        if len(_cached) > MAX_CACHED:
            _cached.clear()
        _cached.update(found)
    return found


def store_labels(calls: Iterable[Call]) -> list[int]:
    """Store the labels that are new, and return the id of each call's labels.

    The caller holds the lock on events.
    """
    every = [_read_texts(call) for call in calls]
    ids = {texts: _digest_labels(texts) for texts in set(every)}
    known = set(Labels.objects.filter(pk__in=ids.values()).values_list("pk", flat=True))
    if new := [(pk, *texts) for texts, pk in ids.items() if pk not in known]:
        bulk.copy_rows(Labels._meta.db_table, ("id", *NAMES), new)
    return [ids[texts] for texts in every]


def get_labels_id(call: Call) -> int:
    return _digest_labels(_read_texts(call))


@lru_cache(maxsize=MAX_CACHED)
def _digest_labels(texts: tuple[str, ...]) -> int:
    # The hash is cryptographic, so that no sender can collide with another sender's labels.
    digest = blake2b(msgspec.msgpack.encode(texts), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)
