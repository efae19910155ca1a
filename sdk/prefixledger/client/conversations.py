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
        self._recent: OrderedDict[object, tuple[VersionAndRelease, float]] = OrderedDict()
        self.reset()

    def reset(self) -> None:
        self._lock = Lock()

    def choose_version(
        self, conversation: object, live: VersionAndRelease, fetched: FetchedVersion
    ) -> VersionAndRelease:
        """Keep a conversation on its version, unless that was rolled back or it has been idle."""
        now = time.time()
        with self._lock:
            served, used_at = self._recent.pop(conversation, (live, now))
            id = served[0].id
            if id == live[0].id or fetched.must_leave(id) or now - used_at > IDLE_SECONDS:
                served = live
            self._recent[conversation] = served, now
            if len(self._recent) > MAX_CONVERSATIONS:
                self._recent.popitem(last=False)
        return served
