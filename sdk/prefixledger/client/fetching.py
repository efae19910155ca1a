"""Fetching a version from the registry, and verifying it before it is served."""

import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import msgspec

from prefixledger.client.remote import RegistryConnection, add_query, build_path
from prefixledger.client.versions import VerifiedVersion, verify_version
from prefixledger.documents.document import Document
from prefixledger.errors import Unavailable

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
    """What to fetch: a version by its id or number, or else whatever the environment serves."""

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
        path = prefix + build_path("versions", self.version)
        return add_query(path, environment=self.environment)

    def matches(self, version: VerifiedVersion) -> bool:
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


class SavedResponse(msgspec.Struct, frozen=True, rename={"target": "address"}):
    """A response as it is kept on disk. The document is text, so that its keys keep their order."""

    target: FetchTarget
    checked_at: float
    headers: dict[str, str]
    id: str
    number: int
    stored: str
    # What this target served before, so that conversations can stay on it during an outage.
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
        """Raise `ValueError` unless the content matches its digest and the target."""
        version = verify_version(saved.id, saved.target.prefix, saved.number, saved.stored)
        if not saved.target.matches(version):
            raise ValueError("it holds another version")
        header = saved.headers.get
        release, canary = header("Prefixledger-Release"), header("Prefixledger-Canary")
        if saved.target.version is None and not release:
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

    def must_leave(self, id: str) -> bool:
        """Return True if this response says that conversations must leave that version."""
        is_withdrawn = id in self.withdrawn or (self.replaced_by and id == self.version.id)
        return bool(is_withdrawn) and id not in self.finishing

    def find_earlier(self, id: str) -> VerifiedVersion | None:
        for earlier in self.saved.earlier:
            if earlier.id == id:
                with suppress(ValueError):
                    return verify_version(id, self.version.prefix, earlier.number, earlier.stored)
        return None


def fetch_version(
    registry: RegistryConnection, target: FetchTarget, known: SavedResponse | None = None
) -> FetchedVersion:
    """`known` is the last response for this target, which the registry may simply confirm."""
    now, etag = time.time(), known and known.headers.get("ETag")
    response = registry.request("GET", target.path, headers={"If-None-Match": etag} if etag else {})
    try:
        if known and response.status == 304:
            return FetchedVersion.verify(msgspec.structs.replace(known, checked_at=now))
        body: VersionBody = response.json(VersionBody)
        stored = Document.parse(body.document).dumps()
        headers = {key: response.headers[key] for key in KEPT_HEADERS if key in response.headers}
        earlier = _list_earlier_versions(known, body.id) if known else ()
        saved = SavedResponse(target, now, headers, body.id, body.number, stored, earlier)
        return FetchedVersion.verify(saved)
    except ValueError as error:
        raise Unavailable(f"The registry's answer for {target} was discarded: {error}") from None


def _list_earlier_versions(known: SavedResponse, new_id: str) -> tuple[EarlierVersion, ...]:
    served = (EarlierVersion(known.id, known.number, known.stored), *known.earlier)
    return tuple(each for each in served if each.id != new_id)[:EARLIER_VERSIONS_KEPT]


def _read_ids(header: str) -> frozenset[str]:
    return frozenset(header.replace(",", " ").split())
