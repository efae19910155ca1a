"""Sending usage in the background, without ever holding up or failing the agent."""

import _thread
import logging
import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import msgspec

from prefixledger.client.events import encode_event
from prefixledger.client.pending import PendingCalls
from prefixledger.client.remote import RegistryConnection
from prefixledger.client.shutdown import SigtermGuard
from prefixledger.errors import BadInput, Refused, Unavailable

log = logging.getLogger("prefixledger")

MAX_WAITING = 20_000
BATCH_SIZE = 1_000
LINGER_SECONDS = 1.0
FIRST_BACKOFF_SECONDS = 0.25
MAX_BACKOFF_SECONDS = 15.0
EXIT_SECONDS = 3.0
TICK_SECONDS = 0.02
EXIT_THREAD = "prefixledger-keeper"


class RejectedEvent(msgspec.Struct):
    reason: str


class UsageReceipt(msgspec.Struct):
    accepted: int
    rejected: list[RejectedEvent]


class Recorder:
    """Queues usage events, and sends them in batches from a background thread.

    A second thread, which Python waits for, flushes at exit: `multiprocessing` workers skip
    `atexit`. A signal handler or the garbage collector may add an event on a thread that already
    holds the lock, so the lock is reentrant and every wait releases it.
    """

    def __init__(self, registry: RegistryConnection | None, handle_sigterm: bool = True) -> None:
        self._registry = registry
        self._handles_sigterm = handle_sigterm and registry is not None
        #: Waits, for at most so many seconds, for events that another thread is about to add.
        self.drain: Callable[[float], object] = lambda timeout: None
        self._reset()
        _recorders.add(weakref.ref(self, _recorders.discard))
        self.guard_against_sigterm()

    def _reset(self) -> None:
        self._lock = threading.RLock()
        self._progress = threading.Condition(self._lock)
        self._waiting: deque[bytes] = deque()
        self._sender_lock = threading.Lock()
        self._running = self._hurry = self._is_exiting = False
        self._added = self._settled = self._abandoned = self._dropped = 0
        self._last_reason = ""
        self.pending = PendingCalls()

    @property
    def dropped(self) -> int:
        return self._dropped + self.pending.count

    def guard_against_sigterm(self) -> None:
        if self._handles_sigterm:
            _sigterm_guard.install()

    def record(self, response: object, labels: Mapping[str, Any]) -> None:
        try:
            self.add(encode_event(response, labels))
        except Exception as error:
            self.count_failure(error)

    def add(self, line: bytes) -> None:
        self.guard_against_sigterm()
        with self._lock:
            if not self._registry:
                return self.drop(1, "no registry is configured")
            if self._added - self._settled >= MAX_WAITING:
                return self.drop(1, f"{MAX_WAITING} are already waiting for the registry")
            self._waiting.append(line)
            self._added += 1
            running, self._running = self._running, True
        # Outside the lock: a thread that is starting may collect an abandoned stream, which adds.
        return None if running else self._start_sender(self._registry)

    def drop(self, count: int, reason: str) -> None:
        with self._lock:
            self._dropped += count
            repeated, self._last_reason = reason == self._last_reason, reason
        if not repeated:
            log.warning("Dropped %d usage events (%d so far): %s", count, self.dropped, reason)

    def count_failure(self, error: Exception) -> None:
        """Count a call that could not be recorded as dropped, so that the agent can carry on."""
        # Only our own messages are sure to quote no prompt.
        self.drop(1, str(error) if isinstance(error, BadInput) else type(error).__name__)

    def flush(self, timeout: float) -> bool:
        with self._lock:
            added = self._added  # Other threads may never stop adding more.
            self._hurry = self._running
            self._progress.notify_all()
            return self._progress.wait_for(lambda: self._settled >= added, timeout)

    def drain_and_flush(self, deadline: float) -> None:
        """The last step of a process. `deadline` is on the monotonic clock."""
        self.drain(max(deadline - time.monotonic(), 0))
        self._flush_at_exit(deadline - time.monotonic())

    def _hurry_exit(self) -> None:
        """Send at once, and stop waiting for full batches in case the process lives on."""
        self._is_exiting = True
        if self._running and self._registry:
            # The signal may have interrupted the start of the sender, inside `threading`'s locks.
            _thread.start_new_thread(self._send_all, (self._registry,))
            self.flush(0)

    def _flush_at_exit(self, timeout: float) -> None:
        """Flush, unless an earlier step of the shutdown has already given up on these events."""
        if self._added > self._abandoned and not self.flush(timeout):
            self._abandoned = self._added
            unsent = self._added - self._settled
            log.warning("Exiting with %d usage events that were not delivered.", unsent)

    def _start_sender(self, registry: RegistryConnection) -> None:
        try:
            threading.Thread(target=self._send_all, args=[registry], daemon=True).start()
        except RuntimeError:  # Python is exiting, or has no thread to spare.
            with self._lock:
                self.drop(len(self._waiting), "no thread could be started to send them")
                self._settled, self._running = self._added, False
                self._waiting.clear()
        else:
            with suppress(RuntimeError):
                threading.Thread(target=self._delay_exit, name=EXIT_THREAD, daemon=False).start()

    def _delay_exit(self) -> None:
        while self._running and is_program_running():
            time.sleep(TICK_SECONDS)
        self._flush_at_exit(EXIT_SECONDS)

    def _send_all(self, registry: RegistryConnection) -> None:
        with self._sender_lock:
            self._wait_for_more()
            while batch := self._take_batch():
                self._send_batch(registry, batch)
                with self._lock:
                    self._settled += len(batch)
                    self._progress.notify_all()
                if 0 < len(self._waiting) < BATCH_SIZE:
                    self._wait_for_more()

    def _wait_for_more(self) -> None:
        with self._lock:
            self._progress.wait_for(lambda: self._hurry or self._is_exiting, LINGER_SECONDS)

    def _take_batch(self) -> list[bytes]:
        with self._lock:
            batch = [self._waiting.popleft() for _ in range(min(BATCH_SIZE, len(self._waiting)))]
            self._running = bool(batch)
            if not self._waiting:
                self._hurry = False
            return batch

    def _send_batch(self, registry: RegistryConnection, lines: list[bytes]) -> None:
        # The key lets the registry count a batch once, even if only its receipt was lost.
        headers = {"Idempotency-Key": os.urandom(16).hex(), "Content-Type": "application/x-ndjson"}
        body, backoff = b"\n".join(lines), FIRST_BACKOFF_SECONDS
        while True:
            try:
                receipt = registry.request("POST", "/usage", body, headers).json(UsageReceipt)
                if receipt.rejected:
                    self.drop(len(receipt.rejected), receipt.rejected[0].reason)
                return
            except (Refused, BadInput) as refusal:
                self.drop(len(lines), str(refusal))
                return
            except Unavailable:
                with self._lock:
                    self._hurry = False
                    hurried = self._progress.wait_for(lambda: self._hurry, backoff)
            backoff = FIRST_BACKOFF_SECONDS if hurried else min(2 * backoff, MAX_BACKOFF_SECONDS)


def is_program_running() -> bool:
    """An agent's own threads may go on recording long after its main thread has returned."""
    threads = threading.enumerate()
    return any(not each.daemon and each.name != EXIT_THREAD and each.is_alive() for each in threads)


def _list_recorders() -> list[Recorder]:
    return [recorder for reference in _recorders.copy() if (recorder := reference())]


def _flush_all() -> None:
    """All the recorders send at once, and share one deadline."""
    deadline = time.monotonic() + EXIT_SECONDS
    recorders = [each for each in _list_recorders() if each._handles_sigterm]
    for recorder in recorders:
        recorder._hurry_exit()
    for recorder in recorders:
        recorder.drain_and_flush(deadline)


def _reset_after_fork() -> None:
    """A child starts empty: its parent sends what was waiting. Recorders outlive their clients."""
    for recorder in _list_recorders():
        recorder._reset()
        if recorder._registry:
            recorder._registry.reconnect()


# Not a `WeakSet`, which cannot be read safely while another thread adds to it.
_recorders: set[weakref.ref[Recorder]] = set()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)
# After that, so that a child has been reset by the time it can receive the signal.
_sigterm_guard = SigtermGuard(_flush_all)
