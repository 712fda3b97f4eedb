"""Reservoir sampling with no random state (Aytekin 2018, algorithms 1 and 2).

Each (user, item) pair has a seeded hash, its *priority*, and a reservoir holds the k smallest.
That is a uniform sample of the distinct pairs, whatever their order and however often they repeat.
STR keeps one reservoir per user; SIMR keeps one for the whole stream.
"""

from collections.abc import Sequence

import numpy as np

from models.interactions.flags import DISLIKED, RECENT, RESERVOIR
from models.interactions.user_interactions import UserInteractions
from models.kernels.arrays import UInt64Array
from models.kernels.jit import jit, jit_inline, jit_without_refcounts, to_unsigned
from models.kernels.string_array import hash_strings, mix_bits


def hash_users(user_ids: Sequence[str], seed: int) -> UInt64Array:
    return hash_strings(user_ids) + np.uint64(seed * 0x9E3779B97F4A7C15 % 2**64)


@jit_inline
def compute_priority(user_hash: np.uint64, item_hash: np.uint64) -> np.uint64:
    return mix_bits(mix_bits(user_hash) ^ item_hash)


@jit_without_refcounts
def select_kth_smallest(values: UInt64Array, k: int) -> np.uint64:
    """Quickselect, with `k` counted from 1. It reorders `values`."""
    low, high = 0, len(values) - 1
    while low < high:
        pivot, values[k - 1], split = values[k - 1], values[high], low
        # An unconditional swap costs less than a branch on hashes, which is unpredictable.
        for i in range(low, high):
            value = values[to_unsigned(i)]
            values[to_unsigned(i)], values[to_unsigned(split)] = values[to_unsigned(split)], value
            split += value < pivot
        values[high], values[split] = values[split], pivot
        if split <= k - 1:
            low = split + 1
        if split >= k - 1:
            high = split - 1
    return np.uint64(values[k - 1])


def extract_samples(aggregated: UserInteractions) -> UserInteractions:
    """Return the model's training data: each user's reservoir and recent items, less dislikes."""
    flags = aggregated.values["flags"]
    return aggregated.filter((flags & (RESERVOIR | RECENT) != 0) & (flags & DISLIKED == 0))


def draw_global_reservoir(
    aggregated: UserInteractions, item_hashes: UInt64Array, size: int, seed: int
) -> UserInteractions:
    """SIMR: draw `size` interactions from all users together."""
    if size >= len(aggregated.values):
        return aggregated
    user_hashes = np.repeat(hash_users(aggregated.user_ids, seed), aggregated.lengths)
    priorities = _compute_priorities(user_hashes, item_hashes[aggregated.values["item"]])
    return aggregated.filter(priorities < np.partition(priorities, size)[size])


@jit
def _compute_priorities(user_hashes: UInt64Array, item_hashes: UInt64Array) -> UInt64Array:
    priorities = np.empty_like(user_hashes)
    for i in range(len(priorities)):
        priorities[i] = compute_priority(user_hashes[i], item_hashes[i])
    return priorities
