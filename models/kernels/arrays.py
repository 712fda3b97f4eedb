"""Array type aliases and resizing."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type BoolArray = NDArray[np.bool_]
type UInt8Array = NDArray[np.uint8]
type Int32Array = NDArray[np.int32]
type Int64Array = NDArray[np.int64]
type UInt64Array = NDArray[np.uint64]
type Float32Array = NDArray[np.float32]
type Float64Array = NDArray[np.float64]
type StructuredArray = NDArray[Any]


def resize_array(array: NDArray[Any], length: int, fill_value: Any = 0) -> NDArray[Any]:
    """Return a copy of `array` extended to `length` rows with `fill_value`."""
    resized = np.zeros((length, *array.shape[1:]), array.dtype)
    resized[: len(array)] = array
    if fill_value != 0:  # Zero pages take no memory until they are written.
        resized[len(array) :] = fill_value
    return resized


def grow_array(array: NDArray[Any], min_length: int) -> NDArray[Any]:
    """Return `array` if it has `min_length` rows, else a zero-padded copy with 50% headroom."""
    return array if min_length <= len(array) else resize_array(array, min_length * 3 // 2)


def compute_offsets(lengths: NDArray[np.integer]) -> Int64Array:
    """Return the prefix sums of `lengths`, from 0 to their total."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    lengths.cumsum(out=offsets[1:])
    return offsets
