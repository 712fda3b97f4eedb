"""The cache keys whose entries are updated with the catalog, instead of during a request."""

from collections.abc import Hashable

MAX_KEYS = 4
MAX_IDLE_UPDATES = 100


class RecentKeys[Key: Hashable]:
    def __init__(self) -> None:
        self._expiries: dict[Key, int] = {}
        """Ordered by last use."""
        self._update_count = 0

    def __contains__(self, key: Key) -> bool:
        return key in self._expiries

    def record_use(self, key: Key) -> None:
        self._expiries.pop(key, None)
        self._expiries[key] = self._update_count + MAX_IDLE_UPDATES
        if len(self._expiries) > MAX_KEYS:
            del self._expiries[next(iter(self._expiries))]

    def advance(self) -> list[Key]:
        """Count one update. Return the keys that were used within `MAX_IDLE_UPDATES` of it."""
        self._update_count += 1
        if self._expiries:
            entries = self._expiries.items()
            self._expiries = {key: end for key, end in entries if end >= self._update_count}
        return list(self._expiries)
