"""Every user's current sample, and an inverted index from items to users."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from models.errors import ForebayError
from models.interactions.user_interactions import InteractionArray, UserInteractions
from models.kernels.arrays import (
    BoolArray,
    Int32Array,
    Int64Array,
    StructuredArray,
    UInt64Array,
    grow_array,
    resize_array,
)
from models.kernels.jit import jit_inline, jit_without_refcounts, to_unsigned
from models.kernels.ragged_array import RaggedArray
from models.kernels.string_array import hash_strings
from models.kernels.vocabulary import ItemScratch, Vocabulary

_ENTRY_FIELDS = [("item", "i4"), ("weight", "f4"), ("time", "u4")]
SAMPLE_ENTRY_DTYPE = np.dtype([*_ENTRY_FIELDS, ("user_position", "i4")])
"""`time` is in whole seconds. `user_position` is an index into the item's row of `item_users`."""
CHANGE_DTYPE = np.dtype([*_ENTRY_FIELDS, ("sign", "i4")])
"""An entry that was added (+1), replaced (-1) or removed (-2), or has a new successor (0)."""
_REMOVED = -2


class SampleChanges(NamedTuple):
    user_indices: Int32Array
    """The users whose samples changed, including removed users."""
    entries: StructuredArray


class _StoreArrays(NamedTuple):
    entries: StructuredArray
    row_ranges: StructuredArray
    item_users: Int32Array
    item_ranges: StructuredArray
    item_counts: Int32Array
    latest_times: NDArray[np.uint32]


class _DiffBuffers(NamedTuple):
    old_positions: Int32Array
    """By item, its position in `old_entries`, or -1."""
    old_entries: StructuredArray
    changed_mask: BoolArray
    changes: StructuredArray
    additions: Int32Array
    """Three rows: the item, user index and sample position of each added entry."""


class SampleStore:
    """Samples by user index, oldest entry first. A free index has an empty sample.

    User indices depend on arrival order and are reused, so no result may depend on them.
    """

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self.rows = RaggedArray(SAMPLE_ENTRY_DTYPE)
        self.item_users = RaggedArray(np.int32, slack=0.5)
        """By item, the indices of the users whose sample contains it, unordered."""
        self.item_counts: Int32Array = np.zeros(0, np.int32)
        """By item, the number of samples that contain it."""
        self.removal_versions: Int64Array = np.zeros(0, np.int64)
        """By item, the `version` at which it last left a sample, or was in an erased one."""
        self.user_indices: dict[str, int] = {}
        self.user_ids: list[str] = []
        self.user_hashes: UInt64Array = np.zeros(0, np.uint64)
        self.entry_count = 0
        self.version = 0
        """Increases whenever a sample changes."""
        self._latest_times = np.zeros(0, np.uint32)
        self._free_indices: list[int] = []
        self._scratch = ItemScratch(vocabulary)
        vocabulary.on_resize(self._resize)

    def __len__(self) -> int:
        return len(self.user_indices)

    @property
    def nbytes(self) -> int:
        arrays = self.rows, self.item_users, self.item_counts, self.user_hashes, self._latest_times
        return sum(array.nbytes for array in arrays)

    def get_latest_time(self) -> int:
        return int(self._latest_times.max(initial=0))

    def get_items(self, user_ids: list[str]) -> Int32Array:
        """Return the distinct items in the samples of `user_ids`."""
        users = map(self.user_indices.get, user_ids)
        rows = [self.rows.get_row(user)["item"] for user in users if user is not None]
        return np.unique(np.concatenate([np.zeros(0, np.int32), *rows]))

    def set_samples(self, samples: UserInteractions) -> SampleChanges:
        """Replace these users' samples. An empty sample removes its user."""
        scratch = self._scratch.values
        if (invalid := _find_repeated_item(samples.offsets, samples.values, scratch)) >= 0:
            raise ForebayError(f"the sample of user {samples.user_ids[invalid]!r} repeats an item")
        if len(set(samples.user_ids)) < len(samples):
            last_positions = {user_id: i for i, user_id in enumerate(samples.user_ids)}
            samples = samples.take(list(last_positions.values()))
        users, lengths = self._assign_indices(samples.user_ids), samples.lengths.astype(np.int32)
        self.rows.reserve(users, lengths)
        old_lengths = self.rows.row_ranges["length"][users]
        old_entry_count = int(old_lengths.sum())
        diff = _DiffBuffers(
            scratch,
            np.empty(old_lengths.max(initial=0), SAMPLE_ENTRY_DTYPE),
            np.zeros(len(users), np.bool_),
            np.empty(len(samples.values) + old_entry_count, CHANGE_DTYPE),
            np.empty((3, len(samples.values)), np.int32),
        )
        change_count, addition_count = _replace_samples(
            samples.offsets, samples.values, users, self._get_arrays(), diff
        )
        changes, added_items = diff.changes[:change_count], diff.additions[0, :addition_count]
        self.removal_versions[changes["item"][changes["sign"] == _REMOVED]] = self.version + 1
        self.item_users.reserve(added_items, self.item_counts[added_items])
        _index_additions(diff.additions, addition_count, self._get_arrays())
        for user in users[lengths == 0].tolist():
            del self.user_indices[self.user_ids[user]]
            self.user_ids[user] = ""
            self._free_indices.append(user)
        self.entry_count += len(samples.values) - old_entry_count
        self.version += change_count > 0
        return SampleChanges(users[diff.changed_mask], changes)

    def _resize(self, capacity: int) -> None:
        self.item_counts = resize_array(self.item_counts, capacity)
        self.removal_versions = resize_array(self.removal_versions, capacity)
        self.item_users.ensure_row_count(capacity)

    def _get_arrays(self) -> _StoreArrays:
        rows = self.rows.values, self.rows.row_ranges
        item_users = self.item_users.values, self.item_users.row_ranges
        return _StoreArrays(*rows, *item_users, self.item_counts, self._latest_times)

    def _assign_indices(self, user_ids: list[str]) -> Int32Array:
        indices = list(map(self.user_indices.get, user_ids))
        new_positions = [i for i, index in enumerate(indices) if index is None]
        if not new_positions:
            return np.array(indices, np.int32)
        new_hashes = hash_strings([user_ids[i] for i in new_positions])
        for i in new_positions:
            if not self._free_indices:
                self._free_indices.append(len(self.user_ids))
                self.user_ids.append("")
            indices[i] = self.user_indices[user_ids[i]] = index = self._free_indices.pop()
            self.user_ids[index] = user_ids[i]
        self.user_hashes = grow_array(self.user_hashes, len(self.user_ids))
        self._latest_times = grow_array(self._latest_times, len(self.user_ids))
        self.rows.ensure_row_count(len(self.user_hashes))
        users = np.array(indices, np.int32)
        self.user_hashes[users[new_positions]] = new_hashes
        return users


@jit_inline
def to_whole_seconds(time: float) -> int:
    return int(min(max(time, 0.0), 2.0**32 - 1))


@jit_inline
def find_entry(entries: StructuredArray, start: int, item: int) -> int:
    """Return the position of `item` in the sample at `start`, which must contain it."""
    while entries[to_unsigned(start)]["item"] != item:
        start += 1
    return start


@jit_inline
def _write_change(change: np.void, entry: np.void, sign: int) -> None:
    change["item"], change["weight"] = entry["item"], entry["weight"]
    change["time"], change["sign"] = entry["time"], sign


@jit_without_refcounts
def _find_repeated_item(offsets: Int64Array, values: InteractionArray, scratch: Int32Array) -> int:
    """Return the position of the first sample that repeats an item, or -1."""
    for sample in range(len(offsets) - 1):
        has_repeat = False
        for i in range(offsets[sample], offsets[sample + 1]):
            has_repeat |= scratch[values[i]["item"]] == 0
            scratch[values[i]["item"]] = 0
        for i in range(offsets[sample], offsets[sample + 1]):
            scratch[values[i]["item"]] = -1
        if has_repeat:
            return sample
    return -1


@jit_without_refcounts
def _replace_samples(
    offsets: Int64Array,
    values: InteractionArray,
    users: Int32Array,
    store: _StoreArrays,
    diff: _DiffBuffers,
) -> tuple[int, int]:
    """Overwrite the samples of `users` and fill `diff`. Return (change_count, addition_count)."""
    entries, row_ranges, item_users, item_ranges, item_counts, latest_times = store
    old_positions, old_entries, changed_mask, changes, additions = diff
    change_count = addition_count = 0
    for i, user in enumerate(users):
        start, old_length = row_ranges[user]["start"], row_ranges[user]["length"]
        for k in range(old_length):
            old_entries[k] = entries[start + k]
            old_positions[old_entries[k]["item"]] = k
        length, first_change, successor = offsets[i + 1] - offsets[i], change_count, old_length
        latest_times[user] = 0
        for k in range(length - 1, -1, -1):
            value, entry = values[offsets[i] + k], entries[start + k]
            item, old_position = value["item"], old_positions[value["item"]]
            entry["item"], entry["weight"] = item, value["weight"]
            entry["time"] = to_whole_seconds(value["time"])
            latest_times[user] = max(latest_times[user], entry["time"])
            if old_position < 0:
                additions[0, addition_count], additions[1, addition_count] = item, user
                additions[2, addition_count] = k
                addition_count += 1
                item_counts[item] += 1
                _write_change(changes[change_count], entry, 1)
                change_count += 1
            else:
                old_entry = old_entries[old_position]
                old_positions[item], entry["user_position"] = -1, old_entry["user_position"]
                if old_entry["time"] != entry["time"] or old_entry["weight"] != entry["weight"]:
                    _write_change(changes[change_count], old_entry, -1)
                    _write_change(changes[change_count + 1], entry, 1)
                    change_count += 2
                elif old_position + 1 != successor:
                    _write_change(changes[change_count], entry, 0)
                    change_count += 1
            successor = old_position
        row_ranges[user]["length"] = length
        for k in range(old_length):
            item = old_entries[k]["item"]
            if old_positions[item] >= 0:
                old_positions[item] = -1
                item_counts[item] -= 1
                _write_change(changes[change_count], old_entries[k], _REMOVED)
                change_count += 1
                # Swap-remove `user` from the item's row of the inverted index.
                item_range, position = item_ranges[item], old_entries[k]["user_position"]
                item_range["length"] -= 1
                if position < item_range["length"]:
                    moved_user = item_users[item_range["start"] + item_range["length"]]
                    item_users[item_range["start"] + position] = moved_user
                    moved_entry = find_entry(entries, row_ranges[moved_user]["start"], item)
                    entries[moved_entry]["user_position"] = position
        changed_mask[i] = change_count > first_change
    return change_count, addition_count


@jit_without_refcounts
def _index_additions(additions: Int32Array, count: int, store: _StoreArrays) -> None:
    """Append the first `count` `additions` to the inverted index, which must have capacity."""
    for i in range(count):
        item_range, user = store.item_ranges[additions[0, i]], additions[1, i]
        store.item_users[item_range["start"] + item_range["length"]] = user
        entry = store.entries[store.row_ranges[user]["start"] + additions[2, i]]
        entry["user_position"] = item_range["length"]
        item_range["length"] += 1
