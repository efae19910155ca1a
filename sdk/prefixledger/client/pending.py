"""Calls whose usage comes in a later answer: background responses, batches and WebSocket turns."""

import threading
from collections import OrderedDict
from typing import Any

MAX_REMEMBERED = 100_000


class PendingCalls:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._labels: OrderedDict[str, dict[str, Any]] = OrderedDict()
        self._settled: OrderedDict[str, None] = OrderedDict()
        self._forgotten = 0

    def __contains__(self, key: object) -> bool:
        return key in self._labels

    @property
    def count(self) -> int:
        """The number of results that have not been read, and may never be."""
        return len(self._labels) + self._forgotten

    def expect(self, key: str, labels: dict[str, Any]) -> None:
        with self._lock:
            if key not in self._settled:
                self._labels[key] = labels
            if len(self._labels) > MAX_REMEMBERED:
                self._labels.popitem(last=False)
                self._forgotten += 1

    def rename(self, key: str, new_key: str) -> None:
        with self._lock:
            if key in self._labels:
                self.expect(new_key, self._labels.pop(key))

    def settle(self, key: str) -> dict[str, Any] | None:
        """Return the labels that were kept for a call, or None if it was settled before."""
        with self._lock:
            if key in self._settled:
                return None
            self._settled[key] = None
            if len(self._settled) > MAX_REMEMBERED:
                self._settled.popitem(last=False)
            return self._labels.pop(key, {})
