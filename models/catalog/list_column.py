"""A column of lists of text: codes by item, and an inverted index of the texts in demand."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from models.catalog.columns import Column
from models.catalog.ragged_rows import replace_rows
from models.catalog.text_dictionary import TextDictionary
from models.kernels.arrays import BoolArray, Int32Array, StructuredArray, UInt8Array, resize_array
from models.kernels.jit import jit, jit_inline, jit_without_refcounts, to_unsigned
from models.kernels.ragged_array import RaggedArray

_MAX_BITMAP_COUNT = 512


class ListColumn(Column):
    """A text's first lookup scans all lists into a bitmap by item, which updates then maintain.

    With `_MAX_BITMAP_COUNT` bitmaps, the least recently used is evicted.
    """

    def __init__(self) -> None:
        self.dictionary = TextDictionary()
        self.has_list: BoolArray = np.zeros(0, np.bool_)
        self._rows = RaggedArray(np.int32)
        self._bitmaps: UInt8Array = np.zeros((0, 0), np.uint8)
        self._slots: dict[int, int] = {}
        """By code, its row of `_bitmaps`; least recently used first."""
        self._slots_by_code: Int32Array = np.zeros(0, np.int32)
        """`_slots` for kernels, with -1 for no bitmap. Codes past its end have none."""

    def resize(self, capacity: int) -> None:
        self.has_list = resize_array(self.has_list, capacity)
        self._rows.ensure_row_count(capacity)
        self._bitmaps = np.zeros((0, (capacity + 7) // 8), np.uint8)
        self._slots, self._slots_by_code = {}, np.zeros(0, np.int32)

    def get_value(self, item_index: int) -> tuple[str, ...] | None:
        if not self.has_list[item_index]:
            return None
        texts = self.dictionary.texts
        return tuple([texts[code] for code in self._rows.get_row(item_index).tolist()])

    def set_values(self, item_indices: Int32Array, values: Sequence[tuple[str, ...]]) -> None:
        codes = self.dictionary.acquire_codes(list(chain.from_iterable(values)))
        self._replace_lists(item_indices, np.fromiter(map(len, values), np.int32), codes)
        self.value_count += int(np.count_nonzero(~self.has_list[item_indices]))
        self.has_list[item_indices] = True

    def remove_values(self, item_indices: Int32Array) -> None:
        self._replace_lists(item_indices, np.zeros_like(item_indices), np.zeros(0, np.int32))
        self.value_count -= len(item_indices)
        self.has_list[item_indices] = False

    def get_item_mask(self, text: str) -> BoolArray:
        """Return, by item index up to the capacity, whether its list contains `text`."""
        if (code := self.dictionary.find_code(text)) < 0:
            return np.zeros(len(self.has_list), np.bool_)
        slot = self._slots.pop(code) if code in self._slots else self._build_bitmap(code)
        self._slots[code] = slot
        return np.unpackbits(self._bitmaps[slot], bitorder="little").view(np.bool_)

    def contains(self, text: str, item_indices: Int32Array) -> BoolArray:
        if (code := self.dictionary.find_code(text)) < 0:
            return np.zeros(len(item_indices), np.bool_)
        if 4 * len(item_indices) >= self.value_count:
            return self.get_item_mask(text)[item_indices]
        if (slot := self._slots.get(code)) is not None:
            bits = self._bitmaps[slot][item_indices >> 3] >> (item_indices & 7) & 1
            return np.asarray(bits, np.bool_)
        rows = np.array(item_indices, np.int32)
        return _scan_rows(self._rows.values, self._rows.row_ranges, rows, code)

    def _build_bitmap(self, code: int) -> int:
        """Fill a free or evicted row of `_bitmaps` for `code`, and return its index."""
        if (slot := len(self._slots)) == _MAX_BITMAP_COUNT:
            evicted_code = next(iter(self._slots))
            slot, self._slots_by_code[evicted_code] = self._slots.pop(evicted_code), -1
        elif slot == len(self._bitmaps):
            self._bitmaps = resize_array(self._bitmaps, min(2 * slot + 1, _MAX_BITMAP_COUNT))
        if code >= len(self._slots_by_code):
            self._slots_by_code = resize_array(self._slots_by_code, 2 * code + 1, -1)
        self._slots_by_code[code] = slot
        _fill_bitmap(self._rows.values, self._rows.row_ranges, code, self._bitmaps[slot])
        return slot

    def _replace_lists(self, items: Int32Array, lengths: Int32Array, codes: Int32Array) -> None:
        """The bitmap of a freed code is empty, so it stays valid when the code is reused."""
        rows, index = self._rows, (self._slots_by_code, self._bitmaps)
        self.dictionary.release_codes(_gather_rows(rows.values, rows.row_ranges, items))
        _write_bits(rows.values, rows.row_ranges, items, *index, False)
        replace_rows(rows, items, lengths, codes)
        _write_bits(rows.values, rows.row_ranges, items, *index, True)


@jit_inline
def _row_contains(codes: Int32Array, row_range: np.void, code: int) -> bool:
    # Without an early exit, the loop is vectorized.
    is_found, start, target = False, row_range["start"], np.int32(code)
    for k in range(row_range["length"]):
        is_found |= codes[to_unsigned(start + k)] == target
    return is_found


@jit
def _scan_rows(
    codes: Int32Array, row_ranges: StructuredArray, rows: Int32Array, code: int
) -> BoolArray:
    mask = np.empty(len(rows), np.bool_)
    for i in range(len(rows)):
        mask[i] = _row_contains(codes, row_ranges[rows[i]], code)
    return mask


@jit_without_refcounts
def _fill_bitmap(
    codes: Int32Array, row_ranges: StructuredArray, code: int, bitmap: UInt8Array
) -> None:
    for position in range(len(bitmap)):
        bitmap[position] = 0
    for row in range(min(len(row_ranges), 8 * len(bitmap))):
        bitmap[row >> 3] |= _row_contains(codes, row_ranges[row], code) << (row & 7)


@jit
def _gather_rows(codes: Int32Array, row_ranges: StructuredArray, rows: Int32Array) -> Int32Array:
    count = 0
    for row in rows:
        count += row_ranges[row]["length"]
    gathered, count = np.empty(count, np.int32), 0
    for row in rows:
        for k in range(row_ranges[row]["length"]):
            gathered[count] = codes[row_ranges[row]["start"] + k]
            count += 1
    return gathered


@jit_without_refcounts
def _write_bits(
    codes: Int32Array,
    row_ranges: StructuredArray,
    rows: Int32Array,
    slots_by_code: Int32Array,
    bitmaps: UInt8Array,
    is_set: bool,
) -> None:
    """Set or clear the bit of each of `rows` in the bitmap of each of its codes."""
    for i in range(len(rows)):
        row, bit = rows[i], 1 << (rows[i] & 7)
        for k in range(row_ranges[row]["length"]):
            code = codes[row_ranges[row]["start"] + k]
            slot = slots_by_code[code] if code < len(slots_by_code) else -1
            if slot >= 0:
                bitmaps[slot, row >> 3] = bitmaps[slot, row >> 3] & ~bit | bit * is_set
