"""A registry's answer about a prefix, and the checks it passes before anything is served."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import msgspec

from prefixledger.client.versions import Version, verified_version
from prefixledger.document import Document
from prefixledger.remote import Answer, Remote, Unavailable, path_of, with_query

KEPT_HEADERS = (
    "ETag",
    "Prefixledger-Release",
    "Prefixledger-Withdrawn",
    "Prefixledger-Replaced-By",
    "Prefixledger-Finishing",
    "Prefixledger-Canary",
)
EARLIER_VERSIONS_KEPT = 5


class Address(NamedTuple):
    """What an environment serves or, given a version's id or number, that version."""

    prefix: str
    environment: str | None
    version: str | int | None = None

    def __str__(self) -> str:
        if self.version is None:
            return f"{self.prefix} in {self.environment}"
        return f"{self.prefix}@{self.version}"

    @property
    def path(self) -> str:
        if self.version is None:
            return path_of("prefixes", self.prefix, "environments", self.environment)
        prefix = path_of("prefixes", self.prefix) if isinstance(self.version, int) else ""
        return with_query(prefix + path_of("versions", self.version), environment=self.environment)

    def fits(self, version: Version) -> bool:
        return version.prefix == self.prefix and self.version in (None, version.id, version.number)


class Canary(NamedTuple):
    version: str
    release: int
    percent: float


class Body(msgspec.Struct):
    id: str
    prefix: str
    number: int
    document: dict[str, Any]


class SavedVersion(msgspec.Struct, frozen=True):
    id: str
    number: int
    stored: str


class Saved(msgspec.Struct, frozen=True):
    """An answer as it is kept on disk and in snapshots. The document is text, in its own order."""

    address: Address
    checked_at: float
    headers: dict[str, str]
    id: str
    number: int
    stored: str
    # What this address served before, so that conversations can stay on it during an outage.
    earlier: tuple[SavedVersion, ...] = ()


@dataclass(frozen=True, slots=True)
class Copy:
    saved: Saved
    version: Version
    release: int | None
    withdrawn: frozenset[str]
    # The withdrawn versions on which running conversations may finish.
    finishing: frozenset[str]
    replaced_by: str | None
    canary: Canary | None

    @classmethod
    def verify(cls, saved: Saved) -> Self:
        """Raise `ValueError` unless these are the very bytes that the address names."""
        version = verified_version(saved.id, saved.address.prefix, saved.number, saved.stored)
        if not saved.address.fits(version):
            raise ValueError("it holds another version")
        header = saved.headers.get
        release, canary = header("Prefixledger-Release"), header("Prefixledger-Canary")
        if saved.address.version is None and not release:
            raise ValueError("it names no release")
        return cls(
            saved=saved,
            version=version,
            release=int(release) if release else None,
            withdrawn=_read_ids(header("Prefixledger-Withdrawn", "")),
            finishing=_read_ids(header("Prefixledger-Finishing", "")),
            replaced_by=header("Prefixledger-Replaced-By"),
            canary=msgspec.convert(canary.split(), Canary, strict=False) if canary else None,
        )

    def recalls(self, id: str) -> bool:
        """Whether this answer says that conversations must leave that version."""
        is_withdrawn = id in self.withdrawn or (self.replaced_by and id == self.version.id)
        return bool(is_withdrawn) and id not in self.finishing

    def find_earlier(self, id: str) -> Version | None:
        for earlier in self.saved.earlier:
            if earlier.id == id:
                with suppress(ValueError):
                    return verified_version(id, self.version.prefix, earlier.number, earlier.stored)
        return None


def fetch(remote: Remote, address: Address, now: float, known: Copy | None = None) -> Copy:
    etag = known.saved.headers.get("ETag") if known else None
    answer = remote.request("GET", address.path, headers={"If-None-Match": etag} if etag else None)
    try:
        if known and answer.status == 304:
            return Copy.verify(msgspec.structs.replace(known.saved, checked_at=now))
        return Copy.verify(_saved(address, answer, now, known))
    except ValueError as error:
        raise Unavailable(f"The registry's answer for {address} was discarded: {error}") from None


def _saved(address: Address, answer: Answer, now: float, known: Copy | None) -> Saved:
    body: Body = answer.json(Body)
    stored = Document.parse(body.document).dumps()
    earlier: list[SavedVersion] = []
    if old := known and known.saved:
        served = (SavedVersion(old.id, old.number, old.stored), *old.earlier)
        earlier = [each for each in served if each.id != body.id][:EARLIER_VERSIONS_KEPT]
    return Saved(address, now, _kept(answer.headers), body.id, body.number, stored, tuple(earlier))


def _read_ids(header: str) -> frozenset[str]:
    return frozenset(header.replace(",", " ").split())


def _kept(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: headers[name] for name in KEPT_HEADERS if name in headers}
