"""Replacement of whole rows of a `RaggedArray`."""

from typing import Any

from numpy.typing import NDArray

from models.kernels.arrays import Int32Array, StructuredArray
from models.kernels.jit import jit_without_refcounts
from models.kernels.ragged_array import RaggedArray


def replace_rows(
    array: RaggedArray, rows: Int32Array, lengths: Int32Array, values: NDArray[Any]
) -> None:
    """Set each of the distinct `rows` to the next `lengths[i]` elements of `values`."""
    array.row_ranges["length"][rows] = 0
    array.reserve(rows, lengths)
    _copy_rows(array.values, array.row_ranges, rows, lengths, values)


@jit_without_refcounts
def _copy_rows(
    output: NDArray[Any],
    row_ranges: StructuredArray,
    rows: Int32Array,
    lengths: Int32Array,
    values: NDArray[Any],
) -> None:
    position = 0
    for i in range(len(rows)):
        row_range = row_ranges[rows[i]]
        row_range["length"], start = lengths[i], row_range["start"]
        for k in range(lengths[i]):
            output[start + k] = values[position + k]
        position += lengths[i]
