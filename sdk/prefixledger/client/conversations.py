"""The version that each recent conversation is on, so that its history stays cached."""

import time
from collections import OrderedDict
from threading import Lock

from prefixledger.client.fetching import FetchedVersion
from prefixledger.client.versions import VerifiedVersion

MAX_CONVERSATIONS = 100_000
# No provider keeps an unused entry for longer, so after this there is no history to protect.
IDLE_SECONDS = 24 * 3600

VersionAndRelease = tuple[VerifiedVersion, int | None]


class ConversationVersions:
    def __init__(self) -> None:
        self._seen: OrderedDict[object, tuple[VersionAndRelease, float]] = OrderedDict()
        self.reset()

    def reset(self) -> None:
        self._lock = Lock()

    def settle(
        self, conversation: object, live: VersionAndRelease, copy: FetchedVersion
    ) -> VersionAndRelease:
        """What this conversation should use: what it had, unless that has been rolled back."""
        now = time.time()
        with self._lock:
            served, used_at = self._seen.pop(conversation, (live, now))
            id = served[0].id
            if id == live[0].id or copy.recalls(id) or now - used_at > IDLE_SECONDS:
                served = live
            self._seen[conversation] = served, now
            if len(self._seen) > MAX_CONVERSATIONS:
                self._seen.popitem(last=False)
        return served
