"""The similarity functions of item-based collaborative filtering (IBCF).

With n the number of samples that contain an item, `cosine` is the IBCF of Aytekin (2018):

    sim(a, b) = samples that contain both / sqrt(n_a * n_b)

`ibcf` is order-aware. w(a -> b) sums, over the samples in which b is near a, a weight that is
greatest when b directly follows a, within minutes, and late in the sample. Then

    sim(a -> b) = sqrt(w(a -> b) / (n_a + 100)) * (1 + n_b / 240) ** -0.145

The quotient is the probability of b after a, with shrinkage. Its square root makes several weak
similarities outweigh one strong one. The last factor damps items that follow everything.
"""

from typing import NamedTuple

import numpy as np

from models.config import IbcfConfig
from models.interactions.sample_store import find_entry
from models.kernels.arrays import Float32Array, Int32Array, Int64Array, StructuredArray
from models.kernels.jit import jit, jit_inline, jit_without_refcounts, to_unsigned
from models.kernels.prefetch import prefetch
from models.kernels.string_array import StringArray
from models.kernels.top_k import select_top_k

_SCALE = 1 << 26
"""Pair weights are summed in fixed point, so that no sum depends on the order of its terms."""
_PREFETCH_DISTANCE = 4
_SHRINKAGE = 100
_SESSION_SECONDS = 60
_RECENCY_WEIGHTS = (np.arange(1, 1025) ** -0.15).astype(np.float32)
"""The weight of b by its position from the end of the sample."""
COSINE_OFFSET_WEIGHTS = np.zeros(0, np.float32)
"""Empty offset weights select cosine similarity, in which every pair has the same weight."""


class SampleArrays(NamedTuple):
    entries: StructuredArray
    row_ranges: StructuredArray
    item_users: Int32Array
    item_user_ranges: StructuredArray
    item_counts: Int32Array


class SimilarityParameters(NamedTuple):
    offset_weights: Float32Array
    count_factors: Float32Array
    max_neighbors: int


class RowAccumulator(NamedTuple):
    """The row being built. `touched_items` lists each item with a nonzero `pair_sums` once."""

    pair_sums: Int64Array
    touched_items: Int32Array
    scored_items: StructuredArray
    histogram: Int32Array


def compute_offset_weights(config: IbcfConfig) -> Float32Array:
    """Return the weight of b at each offset from a, from `-pair_window` to `pair_window`."""
    offsets = np.arange(1, config.pair_window + 1)
    return np.concatenate((offsets[::-1] ** -1.7 / 4, [0], offsets**-0.67), dtype=np.float32)


@jit_inline
def get_row_limit(user_count: int, max_neighbors: int, is_ordered: bool) -> int:
    """Return how many neighbors an item keeps. A low `user_count` is evidence for fewer."""
    return min(max_neighbors, 64 + user_count // 32 * 32) if is_ordered else max_neighbors


@jit_inline
def compute_time_proximity(seconds: float) -> np.float32:
    """Return 1 for simultaneous events, decreasing to 0.5 for events of different sessions."""
    excess = np.float32(_SESSION_SECONDS / 2) / np.float32(_SESSION_SECONDS + seconds)
    return np.float32(0.5) + excess


@jit_inline
def compute_damping(user_count: int) -> float:
    return float((1 + user_count / 240) ** -0.145)


@jit
def compute_count_factors(length: int, is_ordered: bool) -> Float32Array:
    """Return, for each n_b below `length`, the factor of w before any square root is taken."""
    factors = np.empty(length, np.float32)
    for count in range(length):
        factors[count] = compute_damping(count) ** 2 if is_ordered else max(count, 1) ** -0.5
    return factors


@jit_without_refcounts
def accumulate_pairs(
    item: int,
    users: Int32Array,
    samples: SampleArrays,
    offset_weights: Float32Array,
    accumulator: RowAccumulator,
    touched_count: int,
) -> int:
    """Add the part of w(`item` -> b) from `users` to `pair_sums[b]`; return `touched_count`.

    No pair needs `pair_sums[item]`, so it sums the item's relative positions in the samples.
    """
    entries, row_ranges = samples.entries, samples.row_ranges
    pair_sums, touched_items = accumulator.pair_sums, accumulator.touched_items
    window = len(offset_weights) // 2
    for iteration, user in enumerate(users):
        prefetch(row_ranges, users[min(iteration + 2 * _PREFETCH_DISTANCE, len(users) - 1)])
        next_start = row_ranges[users[min(iteration + _PREFETCH_DISTANCE, len(users) - 1)]]["start"]
        for cache_line in range(4):
            prefetch(entries, next_start + 4 * cache_line)
        begin = row_ranges[user]["start"]
        end = begin + row_ranges[user]["length"]
        if not window:
            for position in range(begin, end):
                other = to_unsigned(entries[to_unsigned(position)]["item"])
                touched_items[to_unsigned(touched_count)] = other
                touched_count += pair_sums[other] == 0
                pair_sums[other] += _SCALE
            continue
        center = find_entry(entries, begin, item)
        time, weight = np.int64(entries[center]["time"]), entries[center]["weight"]
        for position in range(max(begin, center - window), min(end, center + window + 1)):
            entry = entries[to_unsigned(position)]
            pair_weight = (
                offset_weights[to_unsigned(position - center + window)]
                * _RECENCY_WEIGHTS[to_unsigned(min(end - 1 - position, len(_RECENCY_WEIGHTS) - 1))]
                * compute_time_proximity(abs(entry["time"] - time))
                * np.sqrt(entry["weight"] * weight)
            )
            other = to_unsigned(entry["item"])
            touched_items[to_unsigned(touched_count)] = other
            touched_count += pair_sums[other] == 0
            pair_sums[other] += 1 + np.int64(pair_weight * np.float32(_SCALE))
        pair_sums[item] += int(_SCALE * (0.5 if time else (center - begin + 0.5) / (end - begin)))
    return touched_count


@jit_inline
def compute_position_trend(position_sum: int, user_count: int) -> float:
    """Estimate the trend of an item without event times: a new item occurs late in samples."""
    return float(np.expm1(1.2 * (position_sum / _SCALE - user_count / 2) / (user_count + 5)))


@jit_without_refcounts
def write_row(
    item: int,
    accumulator: RowAccumulator,
    touched_count: int,
    item_counts: Int32Array,
    parameters: SimilarityParameters,
    item_ids: StringArray,
    row: StructuredArray,
) -> int:
    """Write the neighbors of `item` to `row`, clear `accumulator`, and return their count."""
    pair_sums, touched_items, scored_items, histogram = accumulator
    factors, is_ordered = parameters.count_factors, len(parameters.offset_weights) > 0
    user_count, scored_count = item_counts[item], 0
    scale = 1 / _SCALE / (user_count + _SHRINKAGE if is_ordered else np.sqrt(max(user_count, 1)))
    for position in range(touched_count):
        other = to_unsigned(touched_items[position])
        scored = scored_items[to_unsigned(scored_count)]
        scored["item"] = other
        scored["score"] = pair_sums[other] * scale * factors[to_unsigned(item_counts[other])]
        scored_count += touched_items[position] != item
        pair_sums[other] = 0
    neighbor_count = min(scored_count, len(row))
    if neighbor_count:
        select_top_k(scored_items[:scored_count], row[:neighbor_count], item_ids, histogram)
    if is_ordered:
        for position in range(neighbor_count):
            row[position]["score"] = np.sqrt(row[position]["score"])
    return neighbor_count
