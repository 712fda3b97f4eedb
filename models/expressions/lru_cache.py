"""A least-recently-used cache with a limit in bytes."""

from collections import OrderedDict
from collections.abc import Hashable


class LruCache[Value]:
    def __init__(self, max_bytes: int) -> None:
        self.max_bytes, self.byte_count = max_bytes, 0
        self._entries: OrderedDict[Hashable, tuple[Value, int]] = OrderedDict()

    def get(self, key: Hashable) -> Value | None:
        if (entry := self._entries.get(key)) is None:
            return None
        self._entries.move_to_end(key)
        return entry[0]

    def put(self, key: Hashable, value: Value, byte_count: int) -> None:
        """Store `value`, unless `byte_count`, which includes `key`, exceeds `max_bytes`."""
        if replaced := self._entries.pop(key, None):
            self.byte_count -= replaced[1]
        if byte_count <= self.max_bytes:
            self._entries[key] = value, byte_count
            self.byte_count += byte_count
        while self.byte_count > self.max_bytes:
            self.byte_count -= self._entries.popitem(last=False)[1][1]
