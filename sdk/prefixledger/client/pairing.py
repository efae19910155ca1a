"""Gives one id to a call that was seen on the wire and also passed to `record`.

The registry counts two events once if they have the same id. But some responses have none, and
LiteLLM and LangChain make up ids of their own. Such events are paired by model and token counts.
"""

import os
import re
import threading
from collections import deque
from typing import NamedTuple

MAX_UNPAIRED = 20_000
MAX_SECONDS_APART = 3600

_MADE_UP_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")

# A call's whole input, the part of it that was read from the cache, and its output.
Tokens = tuple[int, int, int]


class Sighting(NamedTuple):
    #: Whether the agent passed the call to `record`. If not, it was seen on the wire.
    by_hand: bool
    id: str | None
    #: When the call started on the wire, or when it was passed to `record`.
    time: float
    model: str
    tokens: Tokens


class CallPairing:
    def __init__(self) -> None:
        self.is_enabled = False
        self.reset()

    def reset(self) -> None:
        self._lock = threading.RLock()
        self._unpaired: dict[tuple[bool, Tokens], dict[str, Sighting]] = {}
        self._arrivals: deque[tuple[tuple[bool, Tokens], str]] = deque()

    def choose_id(self, new: Sighting) -> str:
        """Return the id of the call's other event, if that came first, or else an id of its own."""
        key, other_key = (new.by_hand, new.tokens), (not new.by_hand, new.tokens)
        with self._lock:
            if found := _find_pair(new, self._unpaired.get(other_key, {})):
                self._forget(other_key, found)
                return found
            id = new.id or os.urandom(16).hex()
            self._unpaired.setdefault(key, {})[id] = new
            self._arrivals.append((key, id))
            if len(self._arrivals) > MAX_UNPAIRED:
                self._forget(*self._arrivals.popleft())
            return id

    def _forget(self, key: tuple[bool, Tokens], id: str) -> None:
        alike = self._unpaired.get(key, {})
        if alike.pop(id, None) and not alike:
            del self._unpaired[key]


def _find_pair(new: Sighting, others: dict[str, Sighting]) -> str | None:
    if new.id in others:
        return new.id
    # Take the nearest in time: `record` follows the call that it reports.
    if new.by_hand:
        return next((id for id in reversed(others) if _is_same_call(others[id], new)), None)
    return next((id for id in others if _is_same_call(new, others[id])), None)


def _is_same_call(wire: Sighting, recorded: Sighting) -> bool:
    return (
        0 <= recorded.time - wire.time <= MAX_SECONDS_APART
        # One name may have a provider or a region before it, or a date after it.
        and (wire.model in recorded.model or recorded.model in wire.model)
        and (not (wire.id and recorded.id) or bool(_MADE_UP_ID.search(recorded.id)))
    )


pairing = CallPairing()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=pairing.reset)
