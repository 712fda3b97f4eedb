"""The users whose state is newer than their published list."""

from collections import OrderedDict, deque
from collections.abc import Iterable


class DirtyUserQueue:
    """A FIFO queue of distinct user keys, which also tracks events for the latency histogram."""

    def __init__(self) -> None:
        self._keys: OrderedDict[bytes, None] = OrderedDict()
        self._removed_count = 0
        self._tracked_events: deque[tuple[int, float, int]] = deque()
        """(`_removed_count` at which their users are ranked, mean timestamp, event count)."""

    def __len__(self) -> int:
        return len(self._keys)

    def add_users(self, keys: Iterable[bytes]) -> None:
        self._keys.update(dict.fromkeys(keys))

    def pop_users(self, limit: int) -> list[bytes]:
        keys = [self._keys.popitem(last=False)[0] for _ in range(min(limit, len(self)))]
        self._removed_count += len(keys)
        return keys

    def discard_users(self, keys: list[bytes]) -> None:
        previous_length = len(self)
        for key in keys if previous_length else ():
            self._keys.pop(key, None)
        self._removed_count += previous_length - len(self)

    def track_events(self, mean_timestamp: float, event_count: int) -> None:
        """Register events that count as ranked once every user now in the queue has left it."""
        self._tracked_events.append((self._removed_count + len(self), mean_timestamp, event_count))

    def pop_ranked_events(self) -> list[tuple[float, int]]:
        """Remove and return the `track_events` arguments of the events that are ranked."""
        ranked_events = []
        while self._tracked_events and self._tracked_events[0][0] <= self._removed_count:
            ranked_events.append(self._tracked_events.popleft()[1:])
        return ranked_events
