"""Variable-length rows in one array that kernels can read."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from models.kernels.arrays import Int32Array, Int64Array, StructuredArray, resize_array
from models.kernels.jit import jit

ROW_RANGE_DTYPE = np.dtype([("start", np.int64), ("length", np.int32), ("capacity", np.int32)])


class RaggedArray:
    """Row r is `values[start : start + length]`, with `start` and `length` from `row_ranges[r]`.

    A row that exceeds its capacity moves to a free block or to the end. When `values` is full it
    is compacted, so memory follows the live data. Both arrays get replaced: keep no reference.
    """

    def __init__(self, dtype: DTypeLike, slack: float = 0.0, keeps_capacity: bool = False) -> None:
        """Over-allocate rows by the fraction `slack`; compaction trims unless `keeps_capacity`."""
        self.values: NDArray[Any] = np.zeros(0, dtype)
        self.row_ranges: StructuredArray = np.zeros(0, ROW_RANGE_DTYPE)
        self._slack, self._keeps_capacity = slack, keeps_capacity
        self._end = 0
        self._free_lists = np.zeros((256, 128), np.int64)
        """By block size: the number of free blocks, then their starts."""

    @property
    def nbytes(self) -> int:
        return self.values.nbytes + self.row_ranges.nbytes

    def get_row(self, row: int) -> NDArray[Any]:
        start, length, _ = self.row_ranges[row].item()
        return self.values[start : start + length]

    def ensure_row_count(self, row_count: int) -> None:
        if row_count > len(self.row_ranges):
            length = max(row_count, len(self.row_ranges) * 3 // 2)
            self.row_ranges = resize_array(self.row_ranges, length)

    def reserve(self, rows: Int32Array, lengths: Int32Array) -> None:
        """Raise the capacity of `rows` to at least `lengths`, preserving their values."""
        ranges = self.row_ranges
        end = _reserve(self.values, ranges, self._end, self._free_lists, rows, lengths, self._slack)
        if end < 0:
            if not self._keeps_capacity:
                ranges["capacity"] = ranges["length"] * (1 + self._slack / 2)
            np.maximum.at(ranges["capacity"], rows, lengths)
            size = int(ranges["capacity"].sum())
            # The `len(ranges)` term keeps compaction rare when nearly all rows are empty.
            values = np.empty(size + size // 4 + len(ranges) // 4 + 1024, self.values.dtype)
            end = _compact(self.values, ranges, values)
            self.values, self._free_lists[:, 0] = values, 0
        self._end = end


@jit
def _reserve(
    values: NDArray[Any],
    row_ranges: StructuredArray,
    end: int,
    free_lists: Int64Array,
    rows: Int32Array,
    lengths: Int32Array,
    slack: float,
) -> int:
    """Move the rows that need more capacity. Return the new `end`, or -1 if `values` is full."""
    for i in range(len(rows)):
        row_range, capacity = row_ranges[rows[i]], int(lengths[i] * (1 + slack))
        old_start, old_capacity = row_range["start"], row_range["capacity"]
        if lengths[i] <= old_capacity:
            continue
        if capacity < len(free_lists) and free_lists[capacity, 0]:
            start = free_lists[capacity, free_lists[capacity, 0]]
            free_lists[capacity, 0] -= 1
        elif end + capacity <= len(values):
            start, end = end, end + capacity
        else:
            return -1
        for k in range(row_range["length"]):
            values[start + k] = values[old_start + k]
        row_range["start"], row_range["capacity"] = start, capacity
        size_count, list_length = free_lists.shape
        if 0 < old_capacity < size_count and free_lists[old_capacity, 0] + 1 < list_length:
            free_lists[old_capacity, 0] += 1
            free_lists[old_capacity, free_lists[old_capacity, 0]] = old_start
    return end


@jit
def _compact(values: NDArray[Any], row_ranges: StructuredArray, output: NDArray[Any]) -> int:
    end = 0
    for row in range(len(row_ranges)):
        row_range = row_ranges[row]
        start = row_range["start"]
        for k in range(row_range["length"]):
            output[end + k] = values[start + k]
        row_range["start"] = end
        end += row_range["capacity"]
    return end
