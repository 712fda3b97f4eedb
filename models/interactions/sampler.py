"""A user's bounded state: reservoir, recent items, seen set and dislikes.

A user state is a set of events, oldest first, less those that can never affect a result:

- an event *dominated* by a newer one on the same item, with at least its weight and flags;
- an event older than the newest `seen` items, unless its item is in the reservoir or it is
  among the newest dislikes.

Further events can only dominate or evict more. So the state is independent of the order,
batching and repetition of its events.
"""

from typing import NamedTuple

import numpy as np

from models.config import UserStateConfig
from models.interactions.flags import DISLIKED, EXCLUDED, RECENT, RESERVOIR
from models.interactions.reservoir import compute_priority, hash_users, select_kth_smallest
from models.interactions.user_interactions import (
    INTERACTION_DTYPE,
    InteractionArray,
    UserInteractions,
)
from models.kernels.arrays import BoolArray, Int32Array, Int64Array, UInt64Array
from models.kernels.jit import jit, jit_inline, jit_without_refcounts
from models.kernels.string_array import StringArray, is_less_than
from models.kernels.vocabulary import ItemScratch, Vocabulary

_EVENT_FLAGS = EXCLUDED | DISLIKED
type _Rows = tuple[Int64Array, InteractionArray]
"""The `offsets` and `values` of a `UserInteractions`."""


class _Items(NamedTuple):
    ids: StringArray
    hashes: UInt64Array
    scratch: Int32Array


class _MergeBuffers(NamedTuple):
    """Each is as long as the longest state plus its events."""

    kept: InteractionArray
    next_newer: Int64Array
    """By position in `kept`, the position of the same item's next newer event, or -1."""
    priorities: UInt64Array
    retained_mask: BoolArray
    """By position in `kept`, whether the seen set or the dislikes retain the event."""


class Sampler:
    """Stratified reservoir sampling (STR): merges batches of events into user states."""

    def __init__(self, config: UserStateConfig, vocabulary: Vocabulary) -> None:
        self.config, self.vocabulary = config, vocabulary
        self._scratch = ItemScratch(vocabulary)

    def merge(
        self, events: UserInteractions, states: UserInteractions | None = None
    ) -> UserInteractions:
        """Return `states` updated with `events`, in any order. Both list the same users.

        `states` must have been built with `self.config`; pass any other state as `events`.
        """
        if states is None:
            states = UserInteractions.empty(events.user_ids)
        config, vocabulary = self.config, self.vocabulary
        values = np.empty(len(events.values) + len(states.values), INTERACTION_DTYPE)
        offsets = np.zeros(len(events) + 1, np.int64)
        max_length = int((states.lengths + events.lengths).max(initial=0))
        buffer_dtypes = INTERACTION_DTYPE, np.int64, np.uint64, np.bool_
        _merge_events(
            (states.offsets, states.values),
            (events.offsets, events.values),
            hash_users(events.user_ids, config.seed),
            _Items(vocabulary.strings, vocabulary.hashes, self._scratch.values),
            (config.reservoir, config.recent, config.seen, config.dislikes),
            _MergeBuffers._make(np.empty(max_length, dtype) for dtype in buffer_dtypes),
            (offsets, values),
        )
        return UserInteractions(events.user_ids, offsets, values[: offsets[-1]])

    def aggregate_by_item(self, states: UserInteractions) -> UserInteractions:
        return aggregate_by_item(states, self._scratch.values)


def aggregate_by_item(states: UserInteractions, scratch: Int32Array) -> UserInteractions:
    """Reduce each item's events to one: the latest time, maximum weight and union of flags.

    The result is oldest first. `scratch` is indexed by item, and is all -1 before and after.
    """
    values = np.empty_like(states.values)
    offsets = _aggregate_by_item(states.offsets, states.values, scratch, values)
    return UserInteractions(states.user_ids, offsets, values[: offsets[-1]])


@jit_inline
def _is_older(left: np.void, right: np.void, ids: StringArray) -> bool:
    if left["time"] != right["time"]:
        return bool(left["time"] < right["time"])
    if left["seq"] != right["seq"]:
        return bool(left["seq"] < right["seq"])
    if left["item"] != right["item"]:
        return is_less_than(ids, left["item"], right["item"])
    if left["weight"] != right["weight"]:
        return bool(left["weight"] < right["weight"])
    return bool(left["flags"] & _EVENT_FLAGS < right["flags"] & _EVENT_FLAGS)


@jit_without_refcounts
def _sort_events(
    events: InteractionArray, buffer: InteractionArray, run_ends: Int64Array, ids: StringArray
) -> None:
    """Natural merge sort: a state and its new events are usually one or two sorted runs."""
    run_count = 0
    for i in range(1, len(events) + 1):
        if i == len(events) or _is_older(events[i], events[i - 1], ids):
            run_ends[run_count] = i
            run_count += 1
    while run_count > 1:
        begin = 0
        for run in range(0, run_count, 2):
            middle, end = run_ends[run], run_ends[min(run + 1, run_count - 1)]
            for i in range(begin, middle):
                buffer[i] = events[i]
            left, right = begin, middle
            while left < middle:
                if right < end and _is_older(events[right], buffer[left], ids):
                    events[left + right - middle] = events[right]
                    right += 1
                else:
                    events[left + right - middle] = buffer[left]
                    left += 1
            run_ends[run // 2] = begin = end
        run_count = (run_count + 1) // 2


@jit_without_refcounts
def _merge_events(
    states: _Rows,
    events: _Rows,
    user_hashes: UInt64Array,
    items: _Items,
    limits: tuple[int, int, int, int],
    buffers: _MergeBuffers,
    output: _Rows,
) -> None:
    (state_offsets, state_values), (event_offsets, event_values) = states, events
    ids, item_hashes, last_kept = items
    reservoir_size, max_recent, max_seen, max_dislikes = limits
    kept, next_newer, priorities, retained_mask = buffers
    offsets, values = output
    for user, user_hash in enumerate(user_hashes):
        end = offsets[user]
        for i in range(state_offsets[user], state_offsets[user + 1]):
            values[end] = state_values[i]
            end += 1
        for i in range(event_offsets[user], event_offsets[user + 1]):
            values[end] = event_values[i]
            values[end]["flags"] |= RESERVOIR  # A candidate. An evicted item can never re-enter.
            end += 1
        merged = values[offsets[user] : end]
        _sort_events(merged, kept, next_newer, ids)

        # Newest first, into `kept`: drop the dominated events.
        kept_count = item_count = dislike_count = candidate_count = 0
        for i in range(len(merged) - 1, -1, -1):
            item, flags = merged[i]["item"], merged[i]["flags"] & _EVENT_FLAGS
            newer = np.int64(last_kept[item])
            while newer >= 0 and (
                kept[newer]["weight"] < merged[i]["weight"] or flags & ~kept[newer]["flags"]
            ):
                newer = next_newer[newer]
            if newer >= 0:
                continue
            is_dislike = flags & DISLIKED != 0
            is_retained = item_count < max_seen or (is_dislike and dislike_count < max_dislikes)
            retained_mask[kept_count] = is_retained
            dislike_count += is_dislike
            if last_kept[item] < 0:
                flags |= RECENT if item_count < max_recent else 0
                priorities[candidate_count] = compute_priority(user_hash, item_hashes[item])
                candidate_count += merged[i]["flags"] & RESERVOIR != 0
                item_count += 1
            kept[kept_count] = merged[i]
            kept[kept_count]["flags"] = flags
            next_newer[kept_count], last_kept[item] = last_kept[item], kept_count
            kept_count += 1

        # Oldest first, back into `values`: draw the reservoir, and drop the unretained events.
        threshold = ~np.uint64(0)
        if 0 < reservoir_size <= candidate_count:
            threshold = select_kth_smallest(priorities[:candidate_count], reservoir_size)
        end = offsets[user]
        for i in range(kept_count - 1, -1, -1):
            item = kept[i]["item"]
            last_kept[item] = -1
            priority = compute_priority(user_hash, item_hashes[item])
            is_drawn = (reservoir_size > 0) & (priority <= threshold)
            values[end] = kept[i]
            values[end]["flags"] |= RESERVOIR * is_drawn
            end += is_drawn | retained_mask[i]
        offsets[user + 1] = end


@jit
def _aggregate_by_item(
    offsets: Int64Array, values: InteractionArray, ranks: Int32Array, output: InteractionArray
) -> Int64Array:
    output_offsets = np.zeros(len(offsets), np.int64)
    for user in range(len(offsets) - 1):
        begin, end = offsets[user], offsets[user + 1]
        item_count = filled_count = 0
        for i in range(end - 1, begin - 1, -1):
            if ranks[values[i]["item"]] < 0:
                ranks[values[i]["item"]] = item_count
                item_count += 1
        last = output_offsets[user] + item_count - 1
        for i in range(end - 1, begin - 1, -1):
            rank = ranks[values[i]["item"]]
            if rank == filled_count:
                output[last - rank] = values[i]
                filled_count += 1
            else:
                aggregate = output[last - rank]
                aggregate["weight"] = max(aggregate["weight"], values[i]["weight"])
                aggregate["flags"] |= values[i]["flags"]
        for i in range(begin, end):
            ranks[values[i]["item"]] = -1
        output_offsets[user + 1] = last + 1
    return output_offsets
