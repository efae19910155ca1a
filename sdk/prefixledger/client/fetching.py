"""A registry's answer about a prefix, and the checks it passes before anything is served."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import msgspec

from prefixledger.client.remote import (
    RegistryConnection,
    RegistryResponse,
    Unavailable,
    add_query,
    build_path,
)
from prefixledger.client.versions import VerifiedVersion, verify_version
from prefixledger.documents.document import Document

KEPT_HEADERS = (
    "ETag",
    "Prefixledger-Release",
    "Prefixledger-Withdrawn",
    "Prefixledger-Replaced-By",
    "Prefixledger-Finishing",
    "Prefixledger-Canary",
)
EARLIER_VERSIONS_KEPT = 5


class FetchTarget(NamedTuple):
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
            return build_path("prefixes", self.prefix, "environments", self.environment)
        prefix = build_path("prefixes", self.prefix) if isinstance(self.version, int) else ""
        return add_query(
            prefix + build_path("versions", self.version), environment=self.environment
        )

    def fits(self, version: VerifiedVersion) -> bool:
        return version.prefix == self.prefix and self.version in (None, version.id, version.number)


class CanaryHeader(NamedTuple):
    version: str
    release: int
    percent: float


class VersionBody(msgspec.Struct):
    id: str
    prefix: str
    number: int
    document: dict[str, Any]


class EarlierVersion(msgspec.Struct, frozen=True):
    id: str
    number: int
    stored: str


class SavedResponse(msgspec.Struct, frozen=True):
    """An answer as it is kept on disk and in snapshots. The document is text, in its own order."""

    address: FetchTarget
    checked_at: float
    headers: dict[str, str]
    id: str
    number: int
    stored: str
    # What this address served before, so that conversations can stay on it during an outage.
    earlier: tuple[EarlierVersion, ...] = ()


@dataclass(frozen=True, slots=True)
class FetchedVersion:
    saved: SavedResponse
    version: VerifiedVersion
    release: int | None
    withdrawn: frozenset[str]
    # The withdrawn versions on which running conversations may finish.
    finishing: frozenset[str]
    replaced_by: str | None
    canary: CanaryHeader | None

    @classmethod
    def verify(cls, saved: SavedResponse) -> Self:
        """Raise `ValueError` unless these are the very bytes that the address names."""
        version = verify_version(saved.id, saved.address.prefix, saved.number, saved.stored)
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
            canary=msgspec.convert(canary.split(), CanaryHeader, strict=False) if canary else None,
        )

    def recalls(self, id: str) -> bool:
        """Whether this answer says that conversations must leave that version."""
        is_withdrawn = id in self.withdrawn or (self.replaced_by and id == self.version.id)
        return bool(is_withdrawn) and id not in self.finishing

    def find_earlier(self, id: str) -> VerifiedVersion | None:
        for earlier in self.saved.earlier:
            if earlier.id == id:
                with suppress(ValueError):
                    return verify_version(id, self.version.prefix, earlier.number, earlier.stored)
        return None


def fetch_version(
    remote: RegistryConnection,
    address: FetchTarget,
    now: float,
    known: FetchedVersion | None = None,
) -> FetchedVersion:
    etag = known.saved.headers.get("ETag") if known else None
    answer = remote.request("GET", address.path, headers={"If-None-Match": etag} if etag else None)
    try:
        if known and answer.status == 304:
            return FetchedVersion.verify(msgspec.structs.replace(known.saved, checked_at=now))
        return FetchedVersion.verify(_to_saved_response(address, answer, now, known))
    except ValueError as error:
        raise Unavailable(f"The registry's answer for {address} was discarded: {error}") from None


def _to_saved_response(
    address: FetchTarget, answer: RegistryResponse, now: float, known: FetchedVersion | None
) -> SavedResponse:
    body: VersionBody = answer.json(VersionBody)
    stored = Document.parse(body.document).dumps()
    earlier: list[EarlierVersion] = []
    if old := known and known.saved:
        served = (EarlierVersion(old.id, old.number, old.stored), *old.earlier)
        earlier = [each for each in served if each.id != body.id][:EARLIER_VERSIONS_KEPT]
    return SavedResponse(
        address, now, _pick_headers(answer.headers), body.id, body.number, stored, tuple(earlier)
    )


def _read_ids(header: str) -> frozenset[str]:
    return frozenset(header.replace(",", " ").split())


def _pick_headers(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: headers[name] for name in KEPT_HEADERS if name in headers}
