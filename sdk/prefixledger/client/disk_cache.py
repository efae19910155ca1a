"""Fetched versions on disk: a cache folder, and a snapshot that is shipped with the agent."""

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
    def __init__(self, folder: Path, namespace: str, snapshot: Path | None) -> None:
        """`namespace` separates the files of different registries and tokens."""
        self._folder = folder
        self._namespace = namespace
        self._snapshot = read_snapshot(snapshot) if snapshot else []

    def load(self, target: FetchTarget) -> FetchedVersion | None:
        """Return the most recently confirmed copy, unless the registry has since refused it."""
        found = [fetched for fetched in self._snapshot if _can_serve(fetched, target)]
        with suppress(OSError, ValueError, RecursionError):
            data = self._build_path(target).read_bytes()
            if data == REFUSED_FILE_CONTENT:
                return None
            fetched = FetchedVersion.verify(msgspec.json.decode(data, type=SavedResponse))
            found += [fetched] if fetched.saved.target == target else []
        return max(found, key=lambda fetched: fetched.saved.checked_at, default=None)

    def save(self, fetched: FetchedVersion) -> None:
        self._write(fetched.saved.target, msgspec.json.encode(fetched.saved))

    def mark_refused(self, target: FetchTarget) -> None:
        self._write(target, REFUSED_FILE_CONTENT)

    def _build_path(self, target: FetchTarget) -> Path:
        return self._folder / sha256(f"{self._namespace} {target.path}".encode()).hexdigest()

    def _write(self, target: FetchTarget, data: bytes) -> None:
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=self._folder, delete=False) as file:
                file.write(data)
            Path(file.name).replace(self._build_path(target))
        except OSError as error:
            log.info("%s is kept in memory only: %s", target, error)
            # A full disk must not leave behind a copy that has been replaced or refused.
            with suppress(OSError):
                self._build_path(target).unlink()


def find_cache_folder() -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(os.environ.get("PREFIXLEDGER_CACHE") or Path(caches, "prefixledger"))


def read_snapshot(path: Path) -> list[FetchedVersion]:
    try:
        snapshot = msgspec.json.decode(path.read_text("utf-8-sig"), type=Snapshot)
        return [FetchedVersion.verify(saved) for saved in snapshot.copies]
    except (OSError, ValueError, RecursionError) as error:
        raise BadInput(
            f"{path} is not a usable snapshot ({error}). `prefixledger pull` writes one."
        ) from None


def dump_snapshot(copies: Iterable[FetchedVersion]) -> bytes:
    snapshot = Snapshot([fetched.saved for fetched in copies])
    return msgspec.json.format(msgspec.json.encode(snapshot)) + b"\n"


def _can_serve(fetched: FetchedVersion, target: FetchTarget) -> bool:
    """A snapshot of an environment also serves an agent that pins the version in it."""
    if target.version is None:
        return fetched.saved.target == target
    pulled_for = fetched.saved.target.environment
    return target.matches(fetched.version) and target.environment in (None, pulled_for)
