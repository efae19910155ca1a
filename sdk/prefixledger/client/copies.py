"""A registry's answer about a prefix, and the checks it passes before anything is served."""

from collections.abc import Mapping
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
    "Prefixledger-Canary",
)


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


class Saved(msgspec.Struct, frozen=True):
    """An answer as it is kept on disk and in snapshots. The document is text, in its own order."""

    address: Address
    checked_at: float
    headers: dict[str, str]
    id: str
    number: int
    stored: str


@dataclass(frozen=True, slots=True)
class Copy:
    saved: Saved
    version: Version
    release: int | None
    withdrawn: frozenset[str]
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
            withdrawn=frozenset(header("Prefixledger-Withdrawn", "").replace(",", " ").split()),
            replaced_by=header("Prefixledger-Replaced-By"),
            canary=msgspec.convert(canary.split(), Canary, strict=False) if canary else None,
        )


def fetch(remote: Remote, address: Address, now: float, known: Copy | None = None) -> Copy:
    etag = known.saved.headers.get("ETag") if known else None
    answer = remote.request("GET", address.path, headers={"If-None-Match": etag} if etag else None)
    try:
        if known and answer.status == 304:
            return Copy.verify(msgspec.structs.replace(known.saved, checked_at=now))
        return Copy.verify(_saved(address, answer, now))
    except ValueError as error:
        raise Unavailable(f"The registry's answer for {address} was discarded: {error}") from None


def _saved(address: Address, answer: Answer, now: float) -> Saved:
    body: Body = answer.json(Body)
    stored = Document.parse(body.document).dumps()
    return Saved(address, now, _kept(answer.headers), body.id, body.number, stored)


def _kept(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: headers[name] for name in KEPT_HEADERS if name in headers}
