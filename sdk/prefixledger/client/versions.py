"""A version in memory: checked against its digest once, and compiled once for each API."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, partial

from prefixledger.client.renderer import ClientRenderer
from prefixledger.documents.document import Document, make_version_id


@dataclass(frozen=True)
class VerifiedVersion:
    id: str
    prefix: str
    number: int
    document: Document = field(repr=False)
    get_renderer: Callable[[str, str | None], ClientRenderer] = field(repr=False)


@lru_cache(maxsize=256)
def verify_version(id: str, prefix: str, number: int, stored: str) -> VerifiedVersion:
    if make_version_id(prefix, stored) != id:
        raise ValueError("its content does not match its digest")
    document = Document.loads(stored)
    get_renderer = lru_cache(64)(partial(ClientRenderer, prefix, document))
    return VerifiedVersion(id, prefix, number, document, get_renderer)
