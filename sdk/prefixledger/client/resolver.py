"""Choosing the version to serve: canaries, conversations, pins and rollbacks."""

import time
from collections import OrderedDict
from contextlib import suppress
from threading import Lock
from typing import NamedTuple

from prefixledger.canary import is_in_canary
from prefixledger.client.disk_cache import DiskCache
from prefixledger.client.fetching import FetchedVersion, FetchTarget
from prefixledger.client.poller import Poller
from prefixledger.client.prefix import Prefix
from prefixledger.client.remote import RegistryConnection
from prefixledger.client.versions import VerifiedVersion
from prefixledger.errors import Refused, RegistryError, Unavailable

MAX_CONVERSATIONS = 100_000
# No provider keeps an unused entry for longer, so after this there is no history to protect.
IDLE_SECONDS = 24 * 3600

VersionAndRelease = tuple[VerifiedVersion, int | None]


class ConversationVersions:
    """The version that each recent conversation is on, so that its history stays cached."""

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


class _PrefixSource(NamedTuple):
    """The response that a prefix came from. It decides the version of a running conversation."""

    resolver: "VersionResolver"
    poller: Poller
    served: FetchedVersion

    def find_running_version(self, id: str, is_at_user_turn: bool) -> VerifiedVersion | None:
        """Return the version that a history names, or None if it has to move to `served`."""
        served = self.served
        known, must_leave, finishing = served.find_earlier(id), served.must_leave(id), False
        known = served.version if served.version.id == id else known  # The control of a canary.
        if must_leave and is_at_user_turn:
            return None
        # Only a version that this machine has never served is worth waiting for.
        with suppress(Unavailable, BlockingIOError):
            own = self.resolver.get_poller(served.saved.target._replace(version=id))
            try:
                fetched = own.get_version(wait=not known, fallback=self.poller)
            except Refused:
                return None
            known = fetched.version
            must_leave, finishing = fetched.must_leave(id), id in fetched.finishing
        is_pinned_elsewhere = served.saved.target.version is not None and not finishing
        return None if is_at_user_turn and (must_leave or is_pinned_elsewhere) else known

    def count_dropped_reasoning(self, messages: int) -> None:
        self.resolver.count_dropped_reasoning(messages)


class VersionResolver:
    def __init__(
        self, registry: RegistryConnection | None, disk_cache: DiskCache, interval: float
    ) -> None:
        self._registry = registry
        self._disk_cache = disk_cache
        self._interval = interval
        self._pollers: dict[FetchTarget, Poller] = {}
        self._conversations = ConversationVersions()
        self._lock = Lock()
        self.dropped_reasoning = 0

    def resolve_live(
        self, target: FetchTarget, conversation: str | None, key: str | None, wait: bool
    ) -> Prefix:
        poller = self.get_poller(target)
        fetched = poller.get_version(wait)
        served = self._choose_canary_or_control(poller, fetched, key or conversation, wait)
        if conversation:
            served = self._conversations.choose_version((target, conversation), served, fetched)
        return Prefix(
            *served,
            environment=target.environment,
            conversation=conversation,
            checked_at=fetched.saved.checked_at,
            stale=poller.stale,
            source=_PrefixSource(self, poller, fetched),
        )

    def resolve_pinned(
        self, target: FetchTarget, conversation: str | None, hold: bool, wait: bool
    ) -> Prefix:
        poller = self.get_poller(target)
        fetched = poller.get_version(wait)
        # Versions are polled separately, so for a moment two versions can each name the other.
        seen = {fetched.version.id}
        # If an outage hides the replacement, the withdrawn version is the last good copy.
        with suppress(Unavailable):
            while fetched.replaced_by and fetched.replaced_by not in seen and not hold:
                seen.add(fetched.replaced_by)
                following = self.get_poller(target._replace(version=fetched.replaced_by))
                poller, fetched = following, following.get_version(wait, fallback=poller)
        return Prefix(
            fetched.version,
            release=None,
            environment=target.environment,
            conversation=conversation,
            checked_at=fetched.saved.checked_at,
            stale=poller.stale,
            withdrawn=fetched.replaced_by is not None,
            source=_PrefixSource(self, poller, fetched),
        )

    def count_dropped_reasoning(self, messages: int) -> None:
        with self._lock:
            self.dropped_reasoning += messages

    def reset(self) -> None:
        self._lock = Lock()
        self._conversations.reset()
        for poller in self._pollers.values():
            poller.reset()

    def close(self) -> None:
        for poller in list(self._pollers.values()):
            poller.stop()

    def _choose_canary_or_control(
        self, poller: Poller, control: FetchedVersion, key: str | None, wait: bool
    ) -> VersionAndRelease:
        canary = control.canary
        if key and canary and is_in_canary(canary.version, key, canary.percent):
            target = control.saved.target._replace(version=canary.version)
            with suppress(RegistryError):
                fetched = self.get_poller(target).get_version(wait, fallback=poller)
                return fetched.version, canary.release
        return control.version, control.release

    def get_poller(self, target: FetchTarget) -> Poller:
        if poller := self._pollers.get(target):
            return poller
        poller = Poller(target, self._registry, self._disk_cache, self._interval)
        return self._pollers.setdefault(target, poller)  # Another thread may have been first.
