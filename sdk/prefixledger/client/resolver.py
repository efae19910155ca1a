"""Choosing the version to serve: canaries, conversations, pins and rollbacks."""

from contextlib import suppress
from threading import Lock
from typing import NamedTuple

from prefixledger.canary import is_in_canary
from prefixledger.client.conversations import ConversationVersions, VersionAndRelease
from prefixledger.client.disk_cache import DiskCache
from prefixledger.client.fetching import FetchedVersion, FetchTarget
from prefixledger.client.poller import Poller
from prefixledger.client.prefix import Prefix
from prefixledger.client.remote import Refused, RegistryConnection, RegistryError, Unavailable
from prefixledger.client.versions import VerifiedVersion


class _PrefixSource(NamedTuple):
    """The answer that a prefix came from, which decides what becomes of a running conversation."""

    store: "VersionResolver"
    watch: Poller
    served: FetchedVersion

    def find_running_version(self, id: str, is_at_user_turn: bool) -> VerifiedVersion | None:
        return self.store.find_running_version(self.watch, self.served, id, is_at_user_turn)

    def count_dropped_reasoning(self, messages: int) -> None:
        self.store.count_dropped_reasoning(messages)


class VersionResolver:
    def __init__(
        self, remote: RegistryConnection | None, shelf: DiskCache, interval: float
    ) -> None:
        self._remote = remote
        self._shelf = shelf
        self._interval = interval
        self._watches: dict[FetchTarget, Poller] = {}
        self._conversations = ConversationVersions()
        self._lock = Lock()
        self.dropped_reasoning = 0

    def live(
        self, address: FetchTarget, conversation: str | None, key: str | None, wait: bool
    ) -> Prefix:
        watch = self._watch(address)
        copy = watch.current(wait)
        served = self._side(watch, copy, key or conversation, wait)
        if conversation:
            served = self._conversations.settle((address, conversation), served, copy)
        return Prefix(
            *served,
            environment=address.environment,
            conversation=conversation,
            checked_at=copy.saved.checked_at,
            stale=watch.stale,
            source=_PrefixSource(self, watch, copy),
        )

    def pinned(
        self, address: FetchTarget, conversation: str | None, hold: bool, wait: bool
    ) -> Prefix:
        watch = self._watch(address)
        copy = watch.current(wait)
        # Copies refresh separately, so for a moment two versions can each name the other.
        seen = {copy.version.id}
        # If an outage hides the replacement, the withdrawn version is the last good copy.
        with suppress(Unavailable):
            while copy.replaced_by and copy.replaced_by not in seen and not hold:
                seen.add(copy.replaced_by)
                following = self._watch(address._replace(version=copy.replaced_by))
                watch, copy = following, following.current(wait, fallback=watch)
        return Prefix(
            copy.version,
            release=None,
            environment=address.environment,
            conversation=conversation,
            checked_at=copy.saved.checked_at,
            stale=watch.stale,
            withdrawn=copy.replaced_by is not None,
            source=_PrefixSource(self, watch, copy),
        )

    def find_running_version(
        self, watch: Poller, served: FetchedVersion, id: str, is_at_user_turn: bool
    ) -> VerifiedVersion | None:
        """The version that a history names, unless its conversation has to move to `served`."""
        known, recalled, finishing = served.find_earlier(id), served.recalls(id), False
        known = served.version if served.version.id == id else known  # The control of a canary.
        if recalled and is_at_user_turn:
            return None
        # Only a version that this machine has never served is worth waiting for.
        with suppress(Unavailable, BlockingIOError):
            own = self._watch(served.saved.address._replace(version=id))
            try:
                copy = own.current(wait=not known, fallback=watch)
            except Refused:
                return None
            known, recalled, finishing = copy.version, copy.recalls(id), id in copy.finishing
        is_pinned_elsewhere = served.saved.address.version is not None and not finishing
        return None if is_at_user_turn and (recalled or is_pinned_elsewhere) else known

    def count_dropped_reasoning(self, messages: int) -> None:
        with self._lock:
            self.dropped_reasoning += messages

    def reset(self) -> None:
        self._lock = Lock()
        self._conversations.reset()
        for watch in self._watches.values():
            watch.reset()

    def close(self) -> None:
        for watch in list(self._watches.values()):
            watch.stop()

    def _side(
        self, watch: Poller, control: FetchedVersion, key: str | None, wait: bool
    ) -> VersionAndRelease:
        canary = control.canary
        if key and canary and is_in_canary(canary.version, key, canary.percent):
            address = control.saved.address._replace(version=canary.version)
            with suppress(RegistryError):
                return self._watch(address).current(wait, fallback=watch).version, canary.release
        return control.version, control.release

    def _watch(self, address: FetchTarget) -> Poller:
        return self._watches.get(address) or self._watches.setdefault(
            address, Poller(address, self._remote, self._shelf, self._interval)
        )
