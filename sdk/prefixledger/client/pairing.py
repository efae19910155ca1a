"""Gives one id to a call that was seen on the wire and also passed to `record`.

The registry counts two events once if they have the same id. But some responses have none, and
LiteLLM and LangChain make up ids of their own. Such events are paired by their token counts.
"""

import os
import re
import threading
from collections import deque
from typing import NamedTuple

MAX_UNPAIRED = 20_000
MAX_SECONDS_APART = 3600

_MADE_UP_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class Sighting(NamedTuple):
    #: Whether the agent passed the call to `record`. If not, it was seen on the wire.
    by_hand: bool
    id: str | None
    #: When the call started on the wire, or when it was passed to `record`.
    time: float
    input_tokens: int
    output_tokens: int


class CallPairing:
    def __init__(self) -> None:
        self.is_enabled = False
        self.reset()

    def reset(self) -> None:
        self._lock = threading.RLock()
        self._unpaired: dict[tuple[bool, int, int], dict[str, Sighting]] = {}
        self._arrivals: deque[tuple[tuple[bool, int, int], str]] = deque()

    def choose_id(self, new: Sighting) -> str:
        """Return the id of the call's other event, if that came first, or else an id of its own."""
        tokens = new.input_tokens, new.output_tokens
        with self._lock:
            others = self._unpaired.get((not new.by_hand, *tokens), {})
            matches = (id for id, other in others.items() if _is_same_call(new, other))
            if found := new.id if new.id in others else next(matches, None):
                self._forget((not new.by_hand, *tokens), found)
                return found
            id, key = new.id or os.urandom(16).hex(), (new.by_hand, *tokens)
            self._unpaired.setdefault(key, {})[id] = new
            self._arrivals.append((key, id))
            if len(self._arrivals) > MAX_UNPAIRED:
                self._forget(*self._arrivals.popleft())
            return id

    def _forget(self, key: tuple[bool, int, int], id: str) -> None:
        alike = self._unpaired.get(key, {})
        if alike.pop(id, None) and not alike:
            del self._unpaired[key]


def _is_same_call(one: Sighting, other: Sighting) -> bool:
    wire, recorded = (other, one) if one.by_hand else (one, other)
    if not 0 <= recorded.time - wire.time <= MAX_SECONDS_APART:
        return False
    return not (wire.id and recorded.id) or bool(_MADE_UP_ID.search(recorded.id))


pairing = CallPairing()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=pairing.reset)
