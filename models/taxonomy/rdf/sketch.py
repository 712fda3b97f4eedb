"""A block's profiles by category, quantized to bytes, and lower bounds of distances from them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from models.kernels.arrays import Int32Array, StructuredArray, UInt8Array
from models.kernels.jit import jit
from models.taxonomy.profiles import PROFILE_TOTAL, Profiles

BOUND_SHIFT = 19
"""Bounds are squared distances in units of 2¹⁹, so that they fit in 32 bits."""
_NORM_SHIFT = 32
"""Squared norms are in units of 2³², so that they fit in 16 bits."""
_DENSE_RATIO = 16
"""A category in one of this many rows gets a dense column, which SIMD code reads faster."""
_MINOR_SQUARED_WEIGHT = (0.06 * PROFILE_TOTAL) ** 2
"""A dense category is minor if the mean square of its nonzero weights is below this."""
_MAX_SLACK = 0.1
"""Pooling minor categories may lower a typical bound by this share of the query's squared norm."""

_LAYOUT_DTYPE = np.dtype(
    [("column", "i4"), ("begin", "i4"), ("end", "i4"), ("shift", "i2"), ("is_minor", "i2")]
)
"""A category's dense column, or if that is 0 its sparse range. A weight is < `level << shift`."""


class Sketch(NamedTuple):
    layouts: StructuredArray
    dense_levels: UInt8Array
    """Column 0 is each row's norm over the minor categories; the dense categories follow."""
    sparse_rows: NDArray[np.uint16]
    sparse_levels: UInt8Array
    squared_norms: NDArray[np.uint16]
    """Rounded down."""
    minor_shift: int
    mean_minor_norm: float


def build_sketch(profiles: Profiles) -> Sketch:
    layouts = np.zeros(profiles.column_count, _LAYOUT_DTYPE)
    return Sketch(layouts, *_quantize_rows(profiles, layouts, *_assign_layouts(profiles, layouts)))


@jit
def _compute_shift(max_value: int) -> int:
    shift = 0
    while max_value >> shift >= 255:
        shift += 1
    return shift


@jit
def _assign_layouts(profiles: Profiles, layouts: StructuredArray) -> tuple[int, int]:
    _, categories, weights, squared_norms = profiles
    row_counts, max_weights = np.zeros(len(layouts), np.int64), np.zeros(len(layouts), np.int64)
    square_sums = np.zeros(len(layouts), np.int64)
    for position in range(len(categories)):
        index = np.uint32(categories[position])
        row_counts[index] += 1
        max_weights[index] = max(max_weights[index], weights[position])
        square_sums[index] += weights[position] * weights[position]
    column_count, sparse_count = 1, 0
    for category, layout in enumerate(layouts):
        layout["shift"] = _compute_shift(max_weights[category])
        if row_counts[category] * _DENSE_RATIO >= len(squared_norms):
            is_minor = square_sums[category] < _MINOR_SQUARED_WEIGHT * row_counts[category]
            layout["column"], layout["is_minor"] = column_count, is_minor
            column_count += 1
        else:
            layout["begin"] = layout["end"] = sparse_count
            sparse_count += row_counts[category]
    return column_count, sparse_count


@jit
def _quantize_rows(
    profiles: Profiles, layouts: StructuredArray, column_count: int, sparse_count: int
) -> tuple[UInt8Array, NDArray[np.uint16], UInt8Array, NDArray[np.uint16], int, float]:
    starts, categories, weights, squared_norms = profiles
    row_count, max_minor_norm, minor_norm_sum = len(squared_norms), 0, 0
    dense_levels = np.zeros((column_count, row_count), np.uint8)
    sparse_rows, sparse_levels = np.empty(sparse_count, np.uint16), np.empty(sparse_count, np.uint8)
    norm_levels, minor_norms = np.empty(row_count, np.uint16), np.empty(row_count, np.int64)
    for row in range(row_count):
        square_sum = 0
        for position in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            layout = layouts[np.uint32(categories[position])]
            level = (weights[position] >> layout["shift"]) + 1
            square_sum += layout["is_minor"] * weights[position] * weights[position]
            if layout["column"] > 0:
                dense_levels[layout["column"], row] = level
            else:
                sparse_rows[layout["end"]], sparse_levels[layout["end"]] = row, level
                layout["end"] += 1
        norm_levels[row] = squared_norms[row] >> _NORM_SHIFT
        minor_norms[row] = norm = int(np.sqrt(square_sum)) + 1
        max_minor_norm, minor_norm_sum = max(max_minor_norm, norm), minor_norm_sum + norm
    shift = _compute_shift(max_minor_norm)
    for row in range(row_count):
        dense_levels[0, row] = (minor_norms[row] >> shift) + 1
    return dense_levels, sparse_rows, sparse_levels, norm_levels, shift, minor_norm_sum / row_count


@jit
def _compute_factor(weight: int, shift: int) -> int:
    """Return the amount that one level subtracts from a bound, rounded up."""
    return (weight << shift >> (BOUND_SHIFT - 1)) + 1


@jit
def compute_lower_bounds(
    sketch: Sketch, queries: Profiles, query_row: int, terms: Int32Array, bounds: Int32Array
) -> None:
    """Write a lower bound of |v|² − 2 q·v to `bounds` for every row v, where q is `query_row`.

    Most dense categories of a query are near a root and have small weights. Together they add at
    most the product of the two norms over them to q·v (Cauchy–Schwarz), so one column replaces
    them. `terms` is scratch for a (column, factor) pair per category, plus four.
    """
    layouts, dense_levels, sparse_rows, sparse_levels, norms, minor_shift, mean_minor_norm = sketch
    begin, end = queries.starts[query_row], queries.starts[query_row + 1]
    categories, weights = queries.categories[begin:end], queries.weights[begin:end]
    max_pooled = (_MAX_SLACK * queries.squared_norms[query_row] / (2 * mean_minor_norm)) ** 2
    pooled_square_sum, term_count = 0, 1
    for position, category in enumerate(categories):
        if category < len(layouts) and layouts[category]["column"] > 0:
            layout, square = layouts[category], weights[position] * weights[position]
            if layout["is_minor"] and pooled_square_sum + 2 * square <= max_pooled:
                pooled_square_sum += square
            else:
                terms[term_count, 0] = layout["column"]
                terms[term_count, 1] = _compute_factor(weights[position], layout["shift"])
                term_count += 1
    terms[0, 0], terms[0, 1] = 0, _compute_factor(int(np.sqrt(pooled_square_sum)) + 1, minor_shift)
    for padding in range(term_count, term_count + 3):
        terms[padding, 0], terms[padding, 1] = terms[term_count - 1, 0], 0
    # Four columns per pass: reading and writing `bounds` costs more than reading a column.
    for term in range(0, term_count, 4):
        a, b, c, d = terms[term, 0], terms[term + 1, 0], terms[term + 2, 0], terms[term + 3, 0]
        fa, fb, fc, fd = terms[term, 1], terms[term + 1, 1], terms[term + 2, 1], terms[term + 3, 1]
        xa, xb, xc, xd = dense_levels[a], dense_levels[b], dense_levels[c], dense_levels[d]
        for row in range(len(norms)):
            # Numba widens integers to 64 bits; narrowing each step doubles the SIMD lanes.
            ab = np.int32(np.int32(fa * xa[row]) + np.int32(fb * xb[row]))
            cd = np.int32(np.int32(fc * xc[row]) + np.int32(fd * xd[row]))
            base = np.int32(norms[row] << (_NORM_SHIFT - BOUND_SHIFT)) if term == 0 else bounds[row]
            bounds[row] = base - ab - cd
    for position, category in enumerate(categories):
        if category < len(layouts):
            layout = layouts[category]
            factor = _compute_factor(weights[position], layout["shift"])
            for entry in range(np.uint64(layout["begin"]), np.uint64(layout["end"])):
                bounds[sparse_rows[entry]] -= factor * sparse_levels[entry]
