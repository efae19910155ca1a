"""Choosing the version to serve: canaries, conversations, pins and rollbacks."""

from contextlib import suppress

from prefixledger.canary import in_canary
from prefixledger.client.conversations import Conversations, Served
from prefixledger.client.copies import Address, Copy
from prefixledger.client.prefix import Prefix
from prefixledger.client.shelf import Shelf
from prefixledger.client.watch import Watch
from prefixledger.remote import RegistryError, Remote, Unavailable


class Store:
    def __init__(self, remote: Remote | None, shelf: Shelf, interval: float) -> None:
        self._remote = remote
        self._shelf = shelf
        self._interval = interval
        self._watches: dict[Address, Watch] = {}
        self._conversations = Conversations()

    def live(
        self, address: Address, conversation: str | None, key: str | None, wait: bool
    ) -> Prefix:
        watch = self._watch(address)
        copy = watch.current(wait)
        served = self._side(watch, copy, key or conversation, wait)
        if conversation:
            served = self._conversations.settle((address, conversation), served, copy.withdrawn)
        return Prefix(
            *served, address.environment, conversation, copy.saved.checked_at, watch.stale
        )

    def pinned(self, address: Address, conversation: str | None, hold: bool, wait: bool) -> Prefix:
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
        )

    def reset(self) -> None:
        self._conversations.reset()
        for watch in self._watches.values():
            watch.reset()

    def close(self) -> None:
        for watch in list(self._watches.values()):
            watch.stop()

    def _side(self, watch: Watch, control: Copy, key: str | None, wait: bool) -> Served:
        canary = control.canary
        if key and canary and in_canary(canary.version, key, canary.percent):
            address = control.saved.address._replace(version=canary.version)
            with suppress(RegistryError):
                return self._watch(address).current(wait, fallback=watch).version, canary.release
        return control.version, control.release

    def _watch(self, address: Address) -> Watch:
        return self._watches.get(address) or self._watches.setdefault(
            address, Watch(address, self._remote, self._shelf, self._interval)
        )
