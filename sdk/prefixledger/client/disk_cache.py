"""Copies that outlive the process: a cache folder, and a snapshot shipped with the agent."""

import logging
import os
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import msgspec

from prefixledger.client.fetching import FetchedVersion, FetchTarget, SavedResponse
from prefixledger.errors import BadInput

log = logging.getLogger("prefixledger")

REFUSED_FILE_CONTENT = b"refused"


class Snapshot(msgspec.Struct):
    copies: list[SavedResponse]


class DiskCache:
    def __init__(self, folder: Path, reader: str, snapshot: Path | None) -> None:
        """`reader` keeps apart the copies of each registry and token."""
        self._folder = folder
        self._reader = reader
        self._shipped = read_snapshot(snapshot) if snapshot else []

    def find(self, address: FetchTarget) -> FetchedVersion | None:
        """The most recently confirmed copy, unless the registry has since refused it."""
        found = [copy for copy in self._shipped if _can_serve(copy, address)]
        with suppress(OSError, ValueError):
            data = self._path(address).read_bytes()
            if data == REFUSED_FILE_CONTENT:
                return None
            copy = FetchedVersion.verify(msgspec.json.decode(data, type=SavedResponse))
            found += [copy] if copy.saved.address == address else []
        return max(found, key=lambda copy: copy.saved.checked_at, default=None)

    def keep(self, copy: FetchedVersion) -> None:
        self._write(copy.saved.address, msgspec.json.encode(copy.saved))

    def refuse(self, address: FetchTarget) -> None:
        self._write(address, REFUSED_FILE_CONTENT)

    def _path(self, address: FetchTarget) -> Path:
        return self._folder / sha256(f"{self._reader} {address.path}".encode()).hexdigest()

    def _write(self, address: FetchTarget, data: bytes) -> None:
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=self._folder, delete=False) as file:
                file.write(data)
            Path(file.name).replace(self._path(address))
        except OSError as error:
            log.info("%s is kept in memory only: %s", address, error)
            # A full disk must not leave behind a copy that has been replaced or refused.
            with suppress(OSError):
                self._path(address).unlink()


def find_cache_folder() -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(os.environ.get("PREFIXLEDGER_CACHE") or Path(caches, "prefixledger"))


def read_snapshot(path: Path) -> list[FetchedVersion]:
    try:
        snapshot = msgspec.json.decode(path.read_text("utf-8-sig"), type=Snapshot)
        return [FetchedVersion.verify(saved) for saved in snapshot.copies]
    except (OSError, ValueError) as error:
        raise BadInput(
            f"{path} is not a usable snapshot ({error}). `prefixledger pull` writes one."
        ) from None


def dump_snapshot(copies: Iterable[FetchedVersion]) -> bytes:
    snapshot = Snapshot([copy.saved for copy in copies])
    return msgspec.json.format(msgspec.json.encode(snapshot)) + b"\n"


def _can_serve(copy: FetchedVersion, address: FetchTarget) -> bool:
    """A snapshot of an environment also serves those who pin the version that it holds."""
    if address.version is None:
        return copy.saved.address == address
    pulled_for = copy.saved.address.environment
    return address.fits(copy.version) and address.environment in (None, pulled_for)
