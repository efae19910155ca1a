"""A bounded index, so that a log of any length can be audited in fixed memory."""

from collections import OrderedDict
from collections.abc import Collection, Hashable
from typing import Generic, TypeVar

T = TypeVar("T", bound=Hashable)

_KEY_BYTES = 120


class LruIndex(Generic[T]):
    """Items that can be found by any of their keys. The least recently used are evicted."""

    def __init__(self, megabytes: int) -> None:
        self._free_bytes = megabytes * 2**20
        self._items: OrderedDict[T, tuple[int, Collection[int]]] = OrderedDict()
        self._by_key: dict[int, T] = {}
        self.find = self._by_key.get

    def put(self, item: T, keys: Collection[int], size: int = 0) -> None:
        """Keep `item` under these keys and no others. `size` is its size in bytes."""
        if item in self._items:
            self._drop(item)
        size += _KEY_BYTES * (len(keys) + 3)
        self._items[item] = size, keys
        self._by_key.update(dict.fromkeys(keys, item))
        self._free_bytes -= size
        while self._free_bytes < 0 and len(self._items) > 1:
            self._drop(next(iter(self._items)))

    def touch(self, item: T) -> bool:
        """Mark `item` as just used. Return False if it has been evicted."""
        if kept := item in self._items:
            self._items.move_to_end(item)
        return kept

    def _drop(self, item: T) -> None:
        size, keys = self._items.pop(item)
        self._free_bytes += size
        for key in keys:
            if self._by_key.get(key) is item:
                del self._by_key[key]
