"""A partition's events that have been consumed, but not yet merged into user state."""

from collections.abc import Iterator, Sequence
from time import monotonic

import numpy as np

from models.interactions.user_interactions import (
    INTERACTION_DTYPE,
    RAW_INTERACTION_DTYPE,
    InteractionArray,
    UserInteractions,
)
from models.kernels.arrays import (
    Int32Array,
    Int64Array,
    StructuredArray,
    compute_offsets,
    grow_array,
)
from models.kernels.jit import jit_without_refcounts
from models.kernels.string_array import split_strings
from models.kernels.vocabulary import Vocabulary
from streams.formats.routed import RoutedMessage

_TARGET_EVENTS_PER_USER = 16
"""Buffering more would save few writes."""
_USERS_PER_CHUNK = 512
_USERS_PER_SORT = 2**17
"""A sort blocks the event loop, for under 0.1 s at this size."""
_LINKED_LIST_DTYPE = np.dtype([("last", "i4"), ("length", "i4")])


class EventBuffer:
    """Groups a backlog's events by user, so that many events share one write of a user's state."""

    def __init__(self, items: Vocabulary) -> None:
        self._items = items
        self._clear()

    def _clear(self) -> None:
        self._users = Vocabulary()
        self._lists = np.empty(0, _LINKED_LIST_DTYPE)
        self._rows = np.empty(0, RAW_INTERACTION_DTYPE)
        self._previous: Int32Array = np.empty(0, np.int32)
        """By row, the row of the same user's preceding event."""
        self._timestamp_sum = 0.0
        self.event_count = 0
        self.first_added_at = 0.0

    @property
    def mean_timestamp(self) -> float:
        """Of the events' input records."""
        return self._timestamp_sum / self.event_count

    @property
    def is_full(self) -> bool:
        return self.event_count >= _TARGET_EVENTS_PER_USER * len(self._users)

    def add_messages(self, messages: Sequence[RoutedMessage]) -> None:
        item_ids = split_strings(b"".join(message.item_ids for message in messages))
        user_ids = split_strings(b"".join(message.user_ids for message in messages))
        data = bytearray().join(message.interactions for message in messages)
        events = np.frombuffer(data, INTERACTION_DTYPE)
        events["item"] = self._items.intern_strings(item_ids)
        user_indices = self._users.intern_strings(user_ids)
        start, end = self.event_count, self.event_count + len(events)
        self._rows, self._previous = grow_array(self._rows, end), grow_array(self._previous, end)
        self._rows[start:end] = events.view(RAW_INTERACTION_DTYPE)
        self._lists = grow_array(self._lists, len(self._users))
        _link_rows(user_indices, start, self._lists, self._previous)
        weighted_sum = sum(m.received_time * len(m.interactions) for m in messages)
        self._timestamp_sum += weighted_sum / INTERACTION_DTYPE.itemsize
        self.event_count, self.first_added_at = end, self.first_added_at or monotonic()

    def pop_users(self, user_ids: list[str]) -> Iterator[UserInteractions]:
        """Remove and yield the events of `user_ids`, in chunks."""
        if self.event_count:
            user_indices = self._users.intern(user_ids)
            self._lists = grow_array(self._lists, len(self._users))
            yield from self._pop_chunks(np.unique(user_indices).tolist())

    def pop_all(self) -> Iterator[UserInteractions]:
        """Remove and yield all events, in runs of ascending ids, which are fastest in RocksDB."""
        user_ids = self._users.ids
        for start in range(0, len(user_ids), _USERS_PER_SORT):
            user_indices = range(len(user_ids))[start : start + _USERS_PER_SORT]
            yield from self._pop_chunks(sorted(user_indices, key=user_ids.__getitem__))
        self._clear()

    def _pop_chunks(self, user_indices: list[int]) -> Iterator[UserInteractions]:
        user_ids = self._users.ids
        for start in range(0, len(user_indices), _USERS_PER_CHUNK):
            chunk = user_indices[start : start + _USERS_PER_CHUNK]
            indices, rows = np.array(chunk, np.int32), self._rows.view(INTERACTION_DTYPE)
            offsets = compute_offsets(self._lists["length"][indices])
            events = np.empty(offsets[-1], INTERACTION_DTYPE)
            _unlink_rows(indices, self._lists, self._previous, rows, offsets, events)
            yield UserInteractions([user_ids[index] for index in chunk], offsets, events)


@jit_without_refcounts
def _link_rows(
    user_indices: Int32Array, first_row: int, lists: StructuredArray, previous: Int32Array
) -> None:
    for index, user_index in enumerate(user_indices):
        user_list = lists[user_index]
        previous[first_row + index], user_list["last"] = user_list["last"], first_row + index
        user_list["length"] += 1


@jit_without_refcounts
def _unlink_rows(
    user_indices: Int32Array,
    lists: StructuredArray,
    previous: Int32Array,
    rows: InteractionArray,
    offsets: Int64Array,
    output: InteractionArray,
) -> None:
    for index, user_index in enumerate(user_indices):
        row = lists[user_index]["last"]
        for position in range(offsets[index + 1] - 1, offsets[index] - 1, -1):
            output[position], row = rows[row], previous[row]
        lists[user_index]["length"] = 0
