"""A summary of published lists: enough to skip unchanged ones, and to search them by item."""

from collections.abc import Iterator, Sequence

import numpy as np

from models.kernels.arrays import (
    Float64Array,
    Int32Array,
    Int64Array,
    UInt8Array,
    UInt64Array,
    grow_array,
)
from models.kernels.jit import jit, jit_without_refcounts
from models.kernels.string_array import mix_bits
from models.query import TPR, RankedLists

type _Columns = tuple[Int32Array, Int32Array, UInt64Array, Float64Array]
"""(items, explanation items), with `list_size` elements per row, and (digests, `as_of` times)."""
_SCAN_STEP_ITEMS = 2**18


class PublishedListCache:
    def __init__(self) -> None:
        self._list_size = 1
        self._rows: dict[bytes, int] = {}
        self._keys: list[bytes] = []
        self._free_rows: list[int] = []
        self._items: Int32Array = np.zeros(0, np.int32)
        self._explanations: Int32Array = np.zeros(0, np.int32)
        self._digests: UInt64Array = np.zeros(0, np.uint64)
        """0 means that the row's content is unknown."""
        self._as_of: Float64Array = np.zeros(0)
        self._field_digests: UInt64Array = np.zeros(0, np.uint64)

    def __contains__(self, key: bytes) -> bool:
        return key in self._rows

    def add_keys(self, keys: Sequence[bytes]) -> Int64Array:
        """Return the rows of `keys`. A new key gets a row with unknown content."""
        rows = self._rows
        for key in [key for key in keys if key not in rows]:
            if self._free_rows:
                rows[key] = self._free_rows.pop()
                self._keys[rows[key]] = key
            else:
                rows[key] = len(self._keys)
                self._keys.append(key)
        if len(self._keys) > len(self._digests):
            self._digests = grow_array(self._digests, len(self._keys))
            self._as_of = grow_array(self._as_of, len(self._keys))
            self._field_digests = grow_array(self._field_digests, len(self._keys))
            item_count = len(self._digests) * self._list_size
            self._items = grow_array(self._items, item_count)
            self._explanations = grow_array(self._explanations, item_count)
        return np.fromiter(map(rows.__getitem__, keys), np.int64, len(keys))

    def remove_key(self, key: bytes) -> None:
        if (row := self._rows.pop(key, None)) is not None:
            self._digests[row], self._keys[row] = 0, b""
            self._free_rows.append(row)

    def update_lists(
        self,
        keys: Sequence[bytes],
        lists: RankedLists,
        as_of: Float64Array,
        exact: bool,
        field_digests: UInt64Array | int = 0,
    ) -> Int64Array:
        """Cache `lists`, and return the indices of those to publish.

        Unless `exact`, a list with the same items, `as_of` and field digest counts as unchanged.
        """
        if (list_size := lists.items.shape[1]) != self._list_size:
            self._list_size, self._digests[:] = list_size, 0
            self._items, self._explanations = np.zeros(
                (2, len(self._digests) * list_size), np.int32
            )
        rows = self.add_keys(keys)
        self._digests[rows[self._field_digests[rows] != field_digests]] = 0
        self._field_digests[rows] = field_digests
        changed = np.empty(len(rows), np.int64)
        return changed[: _update_rows(self._get_columns(), rows, lists, as_of, exact, changed)]

    def find_containing(
        self, item_priorities: UInt8Array, is_link: bool = False
    ) -> Iterator[dict[int, list[bytes]]]:
        """Yield in steps the keys of lists, by the highest non-zero priority of their items.

        `item_priorities` must end with a 0, which also applies to padding and to later items.
        With `is_link`, an item counts only if its explanation item has a priority too.
        """
        start = 0
        while start < len(self._keys):
            end = min(start + _SCAN_STEP_ITEMS // self._list_size, len(self._keys))
            priorities = _get_row_priorities(
                self._get_columns(), self._list_size, start, end, item_priorities, is_link
            )
            keys: dict[int, list[bytes]] = {}
            rows = np.flatnonzero(priorities)
            for row, priority in zip(rows.tolist(), priorities[rows].tolist(), strict=True):
                keys.setdefault(priority, []).append(self._keys[start + row])
            yield keys
            start = end

    def count_hits(
        self, keys: Sequence[bytes], item_indices: Int32Array, event_times: Float64Array
    ) -> tuple[int, int]:
        """Given one event per key, count those after the list's `as_of`, and of those the hits."""
        get_row = self._rows.get
        rows = np.array([get_row(key, -1) for key in keys], np.int64)
        return _count_hits(self._get_columns(), self._list_size, rows, item_indices, event_times)

    def _get_columns(self) -> _Columns:
        return self._items, self._explanations, self._digests, self._as_of


@jit
def _get_row_priorities(
    columns: _Columns,
    list_size: int,
    start: int,
    end: int,
    item_priorities: UInt8Array,
    is_link: bool,
) -> UInt8Array:
    items, explanations, digests, _ = columns
    priorities, last = np.zeros(end - start, np.uint8), np.uint32(len(item_priorities) - 1)
    for row in range(start, end):
        priority = np.uint8(0)
        for position in range(row * list_size, (row + 1) * list_size):
            if not is_link or item_priorities[min(np.uint32(explanations[position]), last)]:
                priority = max(priority, item_priorities[min(np.uint32(items[position]), last)])
        if digests[row] != 0:
            priorities[row - start] = priority
    return priorities


@jit_without_refcounts
def _update_rows(
    columns: _Columns,
    rows: Int64Array,
    lists: RankedLists,
    as_of: Float64Array,
    exact: bool,
    changed: Int64Array,
) -> int:
    items, explanations, digests, times = columns
    changed_count, list_size = 0, lists.items.shape[1]
    for index, row in enumerate(rows):
        digest, is_changed = np.uint64(0), digests[row] == 0 or times[row] != as_of[index]
        for rank in range(list_size):
            is_changed |= items[row * list_size + rank] != lists.items[index, rank]
            items[row * list_size + rank] = lists.items[index, rank]
            explanation_bits = np.uint64(lists.explanation_items[index, rank] + 1) << np.uint64(8)
            digest = mix_bits(digest ^ explanation_bits ^ np.uint64(lists.sources[index, rank]))
            score_bits = np.float32(lists.scores[index, rank]).view(np.uint32)
            digest = mix_bits(digest ^ np.uint64(score_bits)) | np.uint64(1)
        if is_changed or (exact and digest != digests[row]):
            changed[changed_count], digests[row], times[row] = index, digest, as_of[index]
            changed_count += 1
            for rank in range(list_size):
                # TPR takes an item from other users' samples, with no explanation item.
                is_tpr = lists.sources[index, rank] == TPR
                origin = lists.items if is_tpr else lists.explanation_items
                explanations[row * list_size + rank] = origin[index, rank]
    return changed_count


@jit
def _count_hits(
    columns: _Columns,
    list_size: int,
    rows: Int64Array,
    item_indices: Int32Array,
    event_times: Float64Array,
) -> tuple[int, int]:
    items, _, digests, times = columns
    prediction_count = hit_count = 0
    for index, row in enumerate(rows):
        if row >= 0 and digests[row] != 0 and event_times[index] > times[row]:
            prediction_count += 1
            for position in range(row * list_size, (row + 1) * list_size):
                hit_count += items[position] == item_indices[index]
    return prediction_count, hit_count
