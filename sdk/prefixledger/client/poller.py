"""Keeping one address fresh in the background, for as long as somebody asks for it."""

import logging
import threading
import time

from prefixledger.client.disk_cache import DiskCache
from prefixledger.client.fetching import FetchedVersion, FetchTarget, fetch_version
from prefixledger.client.remote import Refused, RegistryConnection, Unavailable
from prefixledger.errors import BadInput

log = logging.getLogger("prefixledger")

# How long the first call waits for the registry when it has an older copy to fall back on.
FALLBACK_WAIT_SECONDS = 1
IDLE_SECONDS = 600
RESAVE_SECONDS = 60
# How often the log repeats that the token has expired.
REMINDER_SECONDS = 600
# An expired token can hear of nothing but its revocation, so it asks this many times less often.
EXPIRED_SLOWDOWN = 5
NO_ANSWER = Unavailable("The registry has not answered.")


class Poller:
    """Each watch has a thread of its own, so that one slow answer delays no other rollback."""

    def __init__(
        self,
        address: FetchTarget,
        remote: RegistryConnection | None,
        shelf: DiskCache,
        interval: float,
    ) -> None:
        self._address = address
        self._remote = remote
        self._shelf = shelf
        self._interval = interval
        self._copy = shelf.find(address)
        self._failure: Exception | None = NO_ANSWER
        self._used_at = self._saved_at = self._remind_at = 0.0
        self._optional = False
        self.reset()

    def reset(self) -> None:
        """Forget the thread and its locks, none of which a forked child inherits in good order."""
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._first_try: threading.Event | None = None

    def stop(self) -> None:
        self._stopping.set()

    @property
    def stale(self) -> bool:
        """A process that was frozen has seen no failure, but has an old copy all the same."""
        copy, remote = self._copy, self._remote
        if self._failure or not (copy and remote):
            return True
        return time.time() - copy.saved.checked_at > self._interval + remote.timeout

    def current(self, wait: bool, fallback: "Poller | None" = None) -> FetchedVersion:
        """The copy to serve. Without `wait`, raise `BlockingIOError` in place of waiting.

        With a `fallback` to serve in its place, it waits only once however long an outage lasts.
        """
        self._used_at, self._optional = time.monotonic(), fallback is not None
        first_try = self._first_try or self._start()
        if self._remote and not first_try.is_set():
            if not wait:
                raise BlockingIOError
            hurried = self._copy or (fallback and fallback.stale)
            if not first_try.wait(FALLBACK_WAIT_SECONDS if hurried else self._remote.timeout):
                self._failure = self._failure or NO_ANSWER
                first_try.set()
        copy, failure = self._copy, self._failure
        if copy:
            return copy
        if isinstance(failure, Refused) and not (fallback and _is_expiry(failure)):
            raise Refused(f"{self._address}: {failure}", failure.status, failure.code)
        raise Unavailable(f"There is no saved copy of {self._address}. {failure}")

    def _start(self) -> threading.Event:
        with self._lock:
            if not (first_try := self._first_try):
                first_try = self._first_try = threading.Event()
                if self._remote:
                    arguments = (self._remote, first_try)
                    threading.Thread(target=self._run, args=arguments, daemon=True).start()
            return first_try

    def _run(self, remote: RegistryConnection, first_try: threading.Event) -> None:
        try:
            # With nothing else to serve the thread ends, so that the next call asks at once.
            while self._refresh(remote) or self._optional:
                first_try.set()
                slowdown = EXPIRED_SLOWDOWN if _is_expiry(self._failure) else 1
                stopped = self._stopping.wait(self._interval * slowdown)
                if stopped or time.monotonic() - self._used_at > IDLE_SECONDS:
                    break
        finally:
            with self._lock:
                self._first_try = None
            first_try.set()

    def _refresh(self, remote: RegistryConnection) -> FetchedVersion | None:
        try:
            self._accept(fetch_version(remote, self._address, time.time(), self._copy))
        except (Refused, BadInput) as refusal:
            self._failure = refusal if isinstance(refusal, Refused) else Refused(str(refusal), 400)
            if self._copy and _is_expiry(refusal):
                self._log_expiry(self._copy, refusal)
            elif self._copy:
                self._shelf.refuse(self._address)
                self._copy = None
        except Unavailable as outage:
            if self._copy and str(outage) != str(self._failure):
                age = time.time() - self._copy.saved.checked_at
                log.warning("Serving a copy of %s that is %d s old. %s", self._address, age, outage)
            self._failure = outage
        return self._copy

    def _log_expiry(self, copy: FetchedVersion, refusal: Exception) -> None:
        if time.monotonic() >= self._remind_at:
            self._remind_at = time.monotonic() + REMINDER_SECONDS
            log.error(
                "Serving a stale copy of %s that is %d s old. This agent no longer hears of "
                "releases or rollbacks, and its usage is dropped. %s",
                self._address,
                time.time() - copy.saved.checked_at,
                refusal,
            )

    def _accept(self, copy: FetchedVersion) -> None:
        changed = not self._copy or copy.saved.headers != self._copy.saved.headers
        self._copy, self._failure = copy, None
        if changed or copy.saved.checked_at - self._saved_at > RESAVE_SECONDS:
            self._shelf.keep(copy)
            self._saved_at = copy.saved.checked_at


def _is_expiry(failure: Exception | None) -> bool:
    """Nobody decided to stop an agent whose token merely ran out, so it keeps what it has."""
    return isinstance(failure, Refused) and failure.code == "token_expired"
