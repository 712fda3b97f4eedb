"""What a worker holds for each user partition that it owns."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from models.interactions.user_interactions import UserInteractions
from streams.kafka.topics import DEFAULT_OUTPUT_SUFFIX, SIMILAR_OUTPUT_SUFFIX
from streams.kafka.transactional_producer import TransactionalProducer
from streams.state.dirty_users import DirtyUserQueue
from streams.state.event_buffer import EventBuffer
from streams.state.published_lists import PublishedListCache
from streams.state.user_store import Changes, UserStateStore


@dataclass
class PartitionState:
    partition_id: int
    store: UserStateStore
    event_buffer: EventBuffer
    producer: TransactionalProducer
    get_tombstone_suffixes: Callable[[], list[str]]
    """Returns the suffix of every topic that may hold a user's list."""
    published_lists: defaultdict[str, PublishedListCache] = field(
        default_factory=lambda: defaultdict(PublishedListCache)
    )
    """By topic suffix."""
    is_revoked: bool = False
    dirty_users: DirtyUserQueue = field(default_factory=DirtyUserQueue)
    _last_update: tuple[list[bytes], UserInteractions] | None = None

    @property
    def user_lists(self) -> PublishedListCache:
        return self.published_lists[DEFAULT_OUTPUT_SUFFIX]

    @property
    def similar_lists(self) -> PublishedListCache:
        return self.published_lists[SIMILAR_OUTPUT_SUFFIX]

    def update_users(self, keys: list[bytes], states: UserInteractions, changes: Changes) -> None:
        """Store `changes`, which are the encodings of those `states` of `keys` that changed."""
        self.store.put_values(changes)
        self.dirty_users.add_users(changes)
        self._last_update = (keys, states)

    def get_cached_states(self, keys: list[bytes]) -> UserInteractions | None:
        """Return the decoded states if the last change was `update_users` with the same `keys`."""
        return self._last_update[1] if self._last_update and self._last_update[0] == keys else None

    def reset_user(self, key: bytes, value: bytes | None) -> None:
        """Replace the stored value of `key` with `value`, and delete the user's lists."""
        self.store.put_values({key: value})
        self._last_update = None
        for suffix in self.get_tombstone_suffixes():
            if cache := self.published_lists.get(suffix):
                cache.remove_key(key)
            # Always a tombstone: a former owner may have published a list that is not in the cache.
            self.producer.enqueue(suffix, [key], [None])
