"""A version in memory: checked against its digest once, and compiled once for each API."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, partial

from prefixledger.client.compiled import Compiled
from prefixledger.document import Document, version_id


@dataclass(frozen=True)
class Version:
    id: str
    prefix: str
    number: int
    document: Document = field(repr=False)
    compiled: Callable[[str, str | None], Compiled] = field(repr=False)


@lru_cache(maxsize=256)
def verified_version(id: str, prefix: str, number: int, stored: str) -> Version:
    if version_id(prefix, stored) != id:
        raise ValueError("its content does not match its digest")
    document = Document.loads(stored)
    return Version(id, prefix, number, document, lru_cache(64)(partial(Compiled, prefix, document)))
