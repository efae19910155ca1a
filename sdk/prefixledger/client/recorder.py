"""Sending usage in the background, without ever holding up or failing the agent."""

import logging
import os
import threading
import time
from collections import deque
from contextlib import suppress

import msgspec

from prefixledger.errors import BadInput
from prefixledger.remote import Refused, Remote, Unavailable

log = logging.getLogger("prefixledger")

MAX_WAITING = 20_000
BATCH_SIZE = 1_000
LINGER_SECONDS = 1.0
MAX_BACKOFF_SECONDS = 15.0
EXIT_SECONDS = 3.0
TICK_SECONDS = 0.02
KEEPER = "prefixledger-keeper"


class Rejection(msgspec.Struct):
    reason: str


class Receipt(msgspec.Struct):
    accepted: int
    rejected: list[Rejection]


class Recorder:
    """Flushes at exit through a keeper thread, which Python waits for.

    `atexit` would miss the workers of `multiprocessing`, which skip it.
    """

    def __init__(self, remote: Remote | None) -> None:
        self._remote = remote
        self.reset()

    def reset(self) -> None:
        """Start empty, as a forked child must: its parent sends what was waiting."""
        self._lock = threading.RLock()
        self._progress = threading.Condition(self._lock)
        self._waiting: deque[bytes] = deque()
        self._hurry = threading.Event()
        self._running = False
        self._added = self._settled = 0
        self._complaint = ""
        self.dropped = 0

    def add(self, line: bytes) -> None:
        with self._lock:
            if not self._remote:
                return self.drop(1, "no registry is configured")
            if self._added - self._settled >= MAX_WAITING:
                return self.drop(1, f"{MAX_WAITING} are already waiting for the registry")
            self._waiting.append(line)
            self._added += 1
            running, self._running = self._running, True
        # Outside the lock: a thread that is starting may collect an abandoned stream, which adds.
        return None if running else self._start(self._remote)

    def drop(self, count: int, reason: str) -> None:
        with self._lock:
            self.dropped += count
            repeated, self._complaint = reason == self._complaint, reason
        if not repeated:
            log.warning("Dropped %d usage events (%d so far): %s", count, self.dropped, reason)

    def fail(self, error: Exception) -> None:
        """Whatever goes wrong in recording a call, the agent carries on."""
        # Only our own messages are sure to quote no prompt.
        self.drop(1, str(error) if isinstance(error, BadInput) else type(error).__name__)

    def flush(self, timeout: float) -> bool:
        with self._lock:
            added = self._added  # Other threads may never stop adding more.
            if self._running:
                self._hurry.set()
            return self._progress.wait_for(lambda: self._settled >= added, timeout)

    def _start(self, remote: Remote) -> None:
        try:
            threading.Thread(target=self._send_all, args=[remote], daemon=True).start()
        except RuntimeError:  # Python is exiting, or has no thread to spare.
            with self._lock:
                self.drop(len(self._waiting), "no thread could be started to send them")
                self._settled, self._running = self._added, False
                self._waiting.clear()
        else:
            with suppress(RuntimeError):
                threading.Thread(target=self._delay_exit, name=KEEPER, daemon=False).start()

    def _delay_exit(self) -> None:
        while self._running and _program_is_running():
            time.sleep(TICK_SECONDS)
        if self._running and not self.flush(EXIT_SECONDS):
            unsent = self._added - self._settled
            log.warning("Exiting with %d usage events that were not delivered.", unsent)

    def _send_all(self, remote: Remote) -> None:
        self._hurry.wait(LINGER_SECONDS)
        while batch := self._take():
            self._deliver(remote, batch)
            with self._lock:
                self._settled += len(batch)
                self._progress.notify_all()
            if 0 < len(self._waiting) < BATCH_SIZE:
                self._hurry.wait(LINGER_SECONDS)

    def _take(self) -> list[bytes]:
        with self._lock:
            batch = [self._waiting.popleft() for _ in range(min(BATCH_SIZE, len(self._waiting)))]
            self._running = bool(batch)
            if not self._waiting:
                self._hurry.clear()
            return batch

    def _deliver(self, remote: Remote, lines: list[bytes]) -> None:
        # The key lets the registry count a batch once, even if only its receipt was lost.
        headers = {"Idempotency-Key": os.urandom(16).hex(), "Content-Type": "application/x-ndjson"}
        backoff = 0.25
        while True:
            try:
                receipt = remote.request("POST", "/usage", b"\n".join(lines), headers).json(Receipt)
            except Unavailable:
                self._hurry.clear()
                self._hurry.wait(backoff)
                backoff = min(2 * backoff, MAX_BACKOFF_SECONDS)
                continue
            except (Refused, BadInput) as refusal:
                self.drop(len(lines), str(refusal))
            else:
                if receipt.rejected:
                    self.drop(len(receipt.rejected), receipt.rejected[0].reason)
            return


def _program_is_running() -> bool:
    """An agent's own threads may go on recording long after its main thread has returned."""
    threads = threading.enumerate()
    return any(not each.daemon and each.name != KEEPER and each.is_alive() for each in threads)
