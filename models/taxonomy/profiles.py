"""Sparse taxonomy profiles in fixed point, and the distance between them (Weng et al., eq. 1).

Every sum is of integers, so no result depends on the order of items or on category ids.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from models.kernels.arrays import Float64Array, Int32Array, Int64Array, compute_offsets
from models.kernels.jit import jit, jit_inline

PROFILE_TOTAL = 16_000_000
"""The sum of a profile's weights: below 255 · 2¹⁶, so that a byte holds any weight's top bits."""


class Profiles(NamedTuple):
    """Row r has the unordered `categories` and `weights` at `starts[r] : starts[r + 1]`."""

    starts: Int64Array
    categories: Int32Array
    weights: Int32Array
    squared_norms: Int64Array
    """0 for a row without a categorized item."""

    @property
    def row_count(self) -> int:
        return len(self.squared_norms)

    @property
    def column_count(self) -> int:
        return int(self.categories.max(initial=-1)) + 1

    def take(self, rows: Int64Array) -> Profiles:
        begins = self.starts[rows]
        starts = compute_offsets(self.starts[rows + 1] - begins)
        categories = gather_ranges(self.categories, begins, starts)
        weights = gather_ranges(self.weights, begins, starts)
        return Profiles(starts, categories, weights, self.squared_norms[rows])


def concatenate_profiles(parts: Sequence[Profiles]) -> Profiles:
    return Profiles(
        compute_offsets(np.concatenate([part.starts[1:] - part.starts[:-1] for part in parts])),
        np.concatenate([part.categories for part in parts]),
        np.concatenate([part.weights for part in parts]),
        np.concatenate([part.squared_norms for part in parts]),
    )


@jit
def gather_ranges(values: Int32Array, begins: Int64Array, starts: Int64Array) -> Int32Array:
    """Copy the range of `values` at each `begins[r]` to `starts[r] : starts[r + 1]`."""
    result = np.empty(starts[-1], np.int32)
    for row in range(len(begins)):
        for offset in range(starts[row + 1] - starts[row]):
            result[np.uint64(starts[row] + offset)] = values[np.uint64(begins[row] + offset)]
    return result


@jit_inline
def scatter_row(profiles: Profiles, row: int, dense: Int32Array, scale: int) -> None:
    """Write `row` to the vector `dense` if `scale` is 1, or clear it if `scale` is 0."""
    for position in range(profiles.starts[row], profiles.starts[row + 1]):
        dense[profiles.categories[position]] = profiles.weights[position] * scale


@jit_inline
def compute_dot_product(
    dense: Int32Array, categories: Int32Array, weights: Int32Array, begin: int, end: int
) -> int:
    total = 0
    # Unsigned indices avoid Numba's test for a negative index.
    for position in range(np.uint64(begin), np.uint64(end)):
        total += dense[np.uint32(categories[position])] * weights[position]
    return total


@jit
def _multiply_rows(
    left: Profiles, starts: Int64Array, right: Profiles, rows: Int64Array, column_count: int
) -> Int64Array:
    right_starts, categories, weights, _ = right
    products, dense = np.empty(len(rows), np.int64), np.zeros(column_count, np.int32)
    for row in range(len(starts) - 1):
        scatter_row(left, row, dense, 1)
        for pair in range(starts[row], starts[row + 1]):
            begin, end = right_starts[rows[pair]], right_starts[rows[pair] + 1]
            products[pair] = compute_dot_product(dense, categories, weights, begin, end)
        scatter_row(left, row, dense, 0)
    return products


def compute_dot_products(
    left: Profiles, starts: Int64Array, right: Profiles, rows: Int64Array
) -> Int64Array:
    """Multiply each row r of `left` by the rows `rows[starts[r] : starts[r + 1]]` of `right`."""
    return _multiply_rows(left, starts, right, rows, max(left.column_count, right.column_count))


def compute_distances(
    left: Profiles, starts: Int64Array, right: Profiles, rows: Int64Array
) -> Float64Array:
    """Return the distances of the pairs of `compute_dot_products`, for profiles that sum to 1."""
    norm_sums = left.squared_norms.repeat(starts[1:] - starts[:-1]) + right.squared_norms[rows]
    return compute_norms(norm_sums - 2 * compute_dot_products(left, starts, right, rows))


def compute_norms(squared_norms: Int64Array) -> Float64Array:
    return np.sqrt(squared_norms) / PROFILE_TOTAL


def compute_distance_matrix(left: Profiles, right: Profiles) -> Float64Array:
    starts = np.arange(left.row_count + 1) * right.row_count
    rows = np.tile(np.arange(right.row_count), left.row_count)
    return compute_distances(left, starts, right, rows).reshape(left.row_count, right.row_count)
