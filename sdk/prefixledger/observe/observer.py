"""Takes finished exchanges off the caller's thread, and reads them in the background."""

import os
import threading
import time
from collections.abc import Callable, Mapping
from queue import SimpleQueue
from typing import Any

from prefixledger.client.recorder import Recorder
from prefixledger.errors import BadInput
from prefixledger.observe.exchange import Exchange, Unmeasured, read_usage
from prefixledger.providers.usage.unpacking import MB

MAX_HELD_BYTES = 64 * MB
EXCHANGE_BYTES = 1_000  # What an exchange takes beside its bodies.
LABEL_VARIABLES = {"caller": "PREFIXLEDGER_CALLER", "environment": "PREFIXLEDGER_ENVIRONMENT"}


def read_label_variables() -> dict[str, str]:
    return {name: text for name, key in LABEL_VARIABLES.items() if (text := os.environ.get(key))}


class Observer:
    """Gives each exchange to `handle`, in order, on one thread. The default is `record`.

    An exchange that does not fit in the queue, or for which `handle` raises, counts as dropped.
    """

    def __init__(
        self,
        recorder: Recorder,
        labels: Mapping[str, Any] | None = None,
        handle: Callable[[Exchange], object] | None = None,
    ) -> None:
        self.recorder = recorder
        self._labels = dict(labels or {})
        self._handle = handle or self.record
        recorder.drain = self._drain
        self.reset()

    def reset(self) -> None:
        """Start empty, as a forked child must."""
        # Both are reentrant, since a signal handler or the garbage collector may add an exchange.
        self._lock = threading.RLock()
        self._queue: SimpleQueue[Exchange | threading.Event] = SimpleQueue()
        self._held_bytes = 0
        self._is_running = False
        #: The number of dropped calls whose response held no token counts.
        self.unmeasured = 0

    @property
    def dropped(self) -> int:
        """The number of calls that were seen, but whose usage did not reach the registry."""
        return self.recorder.dropped

    def add(self, exchange: Exchange) -> None:
        """Queue an exchange and return at once."""
        try:
            self.reserve(exchange.size + EXCHANGE_BYTES)
        except BadInput as error:
            self.recorder.count_failure(error)
            return
        self._queue.put(exchange)
        with self._lock:
            was_running, self._is_running = self._is_running, True
        if not was_running:
            self._start_reader()

    def reserve(self, size: int) -> None:
        """Count so many bytes towards the memory bound, or raise `BadInput` if they do not fit."""
        with self._lock:
            if self._held_bytes + size > MAX_HELD_BYTES:
                raise BadInput(f"the calls yet to be read would exceed {MAX_HELD_BYTES // MB} MB")
            self._held_bytes += size

    def release(self, size: int) -> None:
        with self._lock:
            self._held_bytes -= size

    def record(self, exchange: Exchange) -> None:
        """Report an exchange as a usage event, if it is a model call."""
        if exchange.request_body and not exchange.status:
            self.recorder.drop(1, "a call ended before its answer came")
        elif usage := read_usage(exchange):
            response, labels = usage
            self.recorder.record(response, labels | self._labels)

    def flush(self, timeout: float = 10.0) -> bool:
        """Read and send every exchange that was added, and say whether that was done in time."""
        deadline = time.monotonic() + timeout
        return self._drain(timeout) and self.recorder.flush(deadline - time.monotonic())

    def _drain(self, timeout: float) -> bool:
        if not self._is_running:
            return True
        self._queue.put(reached := threading.Event())
        return reached.wait(timeout)

    def _start_reader(self) -> None:
        try:
            threading.Thread(target=self._read_all, name="prefixledger-reader", daemon=True).start()
        except RuntimeError:  # No thread can be spared now, so the next exchange tries again.
            self._is_running = False

    def _read_all(self) -> None:
        while True:
            self._read(self._queue.get())

    def _read(self, item: Exchange | threading.Event) -> None:
        if isinstance(item, threading.Event):
            item.set()
            return
        try:
            self._handle(item)
        except Exception as error:
            self.unmeasured += isinstance(error, Unmeasured)
            self.recorder.count_failure(error)
        self.release(item.size + EXCHANGE_BYTES)
