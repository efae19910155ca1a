"""Polling the registry for one target in the background, for as long as the agent uses it."""

import logging
import threading
import time
from dataclasses import dataclass

from prefixledger.client.disk_cache import DiskCache
from prefixledger.client.fetching import FetchedVersion, FetchTarget, fetch_version
from prefixledger.client.remote import RegistryConnection
from prefixledger.errors import BadInput, Refused, Unavailable

log = logging.getLogger("prefixledger")

# How long the first call waits for the registry when it has an older copy to fall back on.
FALLBACK_WAIT_SECONDS = 1
IDLE_SECONDS = 600
RESAVE_SECONDS = 60
# How often the log repeats that the token has expired.
REMINDER_SECONDS = 600
# With an expired token, only a revocation can still be learnt, so polls are this many times rarer.
EXPIRED_SLOWDOWN = 5
NO_ANSWER = Unavailable("The registry has not answered.")


@dataclass(eq=False, repr=False)
class Poller:
    """Each poller has its own thread, so that a slow response cannot delay another's rollback."""

    target: FetchTarget
    registry: RegistryConnection | None
    disk_cache: DiskCache
    interval: float

    def __post_init__(self) -> None:
        self._fetched = self.disk_cache.load(self.target)
        self._failure: Exception | None = NO_ANSWER
        self._used_at = self._saved_at = self._remind_at = 0.0
        self._has_fallback = False
        self.reset()

    def reset(self) -> None:
        """Forget the thread and replace the locks, which a forked child cannot use."""
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._first_try: threading.Event | None = None

    def stop(self) -> None:
        self._stopping.set()

    @property
    def stale(self) -> bool:
        """Whether the last poll failed or is overdue, as it is in a process that was frozen."""
        fetched, registry = self._fetched, self.registry
        if self._failure or not (fetched and registry):
            return True
        return time.time() - fetched.saved.checked_at > self.interval + registry.timeout

    def get_version(self, wait: bool, fallback: "Poller | None" = None) -> FetchedVersion:
        """Return the version to serve. Without `wait`, raise `BlockingIOError` rather than wait.

        If the caller can serve a `fallback` instead, this waits only once during an outage.
        """
        self._used_at, self._has_fallback = time.monotonic(), fallback is not None
        first_try = self._first_try or self._start()
        if self.registry and not first_try.is_set():
            if not wait:
                raise BlockingIOError
            can_fall_back = self._fetched or (fallback and fallback.stale)
            timeout = FALLBACK_WAIT_SECONDS if can_fall_back else self.registry.timeout
            if not first_try.wait(timeout):
                self._failure = self._failure or NO_ANSWER
                first_try.set()
        fetched, failure = self._fetched, self._failure
        if fetched:
            return fetched
        if isinstance(failure, Refused) and not (fallback and _is_expiry(failure)):
            raise Refused(f"{self.target}: {failure}", failure.status, failure.code)
        raise Unavailable(f"There is no saved copy of {self.target}. {failure}")

    def _start(self) -> threading.Event:
        with self._lock:
            if not (first_try := self._first_try):
                first_try = self._first_try = threading.Event()
                if self.registry:
                    arguments = (self.registry, first_try)
                    threading.Thread(target=self._run, args=arguments, daemon=True).start()
            return first_try

    def _run(self, registry: RegistryConnection, first_try: threading.Event) -> None:
        try:
            # With nothing else to serve the thread ends, so that the next call asks at once.
            while self._refresh(registry) or self._has_fallback:
                first_try.set()
                slowdown = EXPIRED_SLOWDOWN if _is_expiry(self._failure) else 1
                stopped = self._stopping.wait(self.interval * slowdown)
                if stopped or time.monotonic() - self._used_at > IDLE_SECONDS:
                    break
        finally:
            with self._lock:
                self._first_try = None
            first_try.set()

    def _refresh(self, registry: RegistryConnection) -> FetchedVersion | None:
        try:
            known = self._fetched.saved if self._fetched else None
            self._accept(fetch_version(registry, self.target, known))
        except (Refused, BadInput) as refusal:
            self._failure = refusal if isinstance(refusal, Refused) else Refused(str(refusal), 400)
            if self._fetched and _is_expiry(refusal):
                self._log_expiry(self._fetched, refusal)
            elif self._fetched:
                self.disk_cache.mark_refused(self.target)
                self._fetched = None
        except Unavailable as outage:
            if self._fetched and str(outage) != str(self._failure):
                age = time.time() - self._fetched.saved.checked_at
                log.warning("Serving a copy of %s that is %d s old. %s", self.target, age, outage)
            self._failure = outage
        return self._fetched

    def _log_expiry(self, fetched: FetchedVersion, refusal: Exception) -> None:
        if time.monotonic() >= self._remind_at:
            self._remind_at = time.monotonic() + REMINDER_SECONDS
            log.error(
                "Serving a stale copy of %s that is %d s old. This agent no longer hears of "
                "releases or rollbacks, and its usage is dropped. %s",
                self.target,
                time.time() - fetched.saved.checked_at,
                refusal,
            )

    def _accept(self, fetched: FetchedVersion) -> None:
        changed = not self._fetched or fetched.saved.headers != self._fetched.saved.headers
        self._fetched, self._failure = fetched, None
        if changed or fetched.saved.checked_at - self._saved_at > RESAVE_SECONDS:
            self.disk_cache.save(fetched)
            self._saved_at = fetched.saved.checked_at


def _is_expiry(failure: Exception | None) -> bool:
    """An expired token, unlike a revoked one, does not stop an agent from serving its copy."""
    return isinstance(failure, Refused) and failure.code == "token_expired"
