"""Labels by their id. That is a digest of them, so a process may remember them for good."""

from collections.abc import Iterable
from functools import lru_cache
from hashlib import blake2b

import msgspec

from metrics.accounting import bulk
from metrics.models import Labels

NAMES = ("model", "provider", "tariff", "environment", "caller", "key", "miss_reason")
Texts = tuple[str, ...]
"""In the order of `NAMES`."""


@lru_cache(maxsize=50_000)
def of(pk: int) -> Texts:
    return Labels.objects.values_list(*NAMES).get(pk=pk)


def keep(every: Iterable[Texts]) -> dict[Texts, int]:
    """Store those that are new, and give the id of each. The caller holds the lock on events."""
    ids = {texts: _digest(texts) for texts in set(every)}
    known = set(Labels.objects.filter(pk__in=ids.values()).values_list("pk", flat=True))
    if new := [(pk, *texts) for texts, pk in ids.items() if pk not in known]:
        bulk.copy(Labels._meta.db_table, ("id", *NAMES), new)
    return ids


def _digest(texts: Texts) -> int:
    # A cryptographic one, so that no sender can make its labels stand for another's.
    digest = blake2b(msgspec.msgpack.encode(texts), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)
