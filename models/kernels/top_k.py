"""Top-k selection of scored items. Ties are broken by item id, never by item index."""

import numpy as np

from models.kernels.arrays import Int32Array, StructuredArray
from models.kernels.jit import jit_inline, jit_without_refcounts
from models.kernels.string_array import StringArray, is_less_than

SCORED_ITEM_DTYPE = np.dtype([("item", "i4"), ("score", "f4")])
HISTOGRAM_SIZE = 512
_BUCKET_SHIFT = 18
"""Positive floats sort as their bit patterns do; this shift leaves 32 buckets per power of 2."""


@jit_inline
def insert_sorted(
    top: StructuredArray, begin: int, end: int, limit: int, new: np.void, ids: StringArray
) -> int:
    """Insert `new` into the sorted `top[begin:end]`. Return the new `end`, at most `limit`."""
    position = end
    while position > begin:
        other = top[position - 1]
        if new["score"] < other["score"]:
            break
        if new["score"] == other["score"] and not is_less_than(ids, new["item"], other["item"]):
            break
        if position < limit:
            top[position] = other
        position -= 1
    if position < limit:
        top[position] = new
    return min(end + 1, limit)


@jit_inline
def _quantize_score(scored_item: np.void) -> int:
    return int(np.float32(scored_item["score"]).view(np.int32)) >> _BUCKET_SHIFT


@jit_without_refcounts
def select_top_k(
    scored: StructuredArray, top: StructuredArray, ids: StringArray, histogram: Int32Array
) -> None:
    """Fill `top`, unordered, from `scored`, which is at least as long and has positive scores.

    A histogram of the scores decides all items but those in the cutoff bucket, which are sorted.
    """
    if len(scored) == len(top):
        for i in range(len(scored)):
            top[i] = scored[i]
        return
    max_level = 0
    for i in range(len(scored)):
        max_level = max(max_level, _quantize_score(scored[i]))
    for bucket in range(HISTOGRAM_SIZE):
        histogram[bucket] = 0
    for i in range(len(scored)):
        histogram[min(max_level - _quantize_score(scored[i]), HISTOGRAM_SIZE - 1)] += 1
    cutoff_bucket = above_cutoff_count = 0
    while above_cutoff_count + histogram[cutoff_bucket] < len(top):
        above_cutoff_count += histogram[cutoff_bucket]
        cutoff_bucket += 1
    filled_count, end = 0, above_cutoff_count
    for i in range(len(scored)):
        bucket = min(max_level - _quantize_score(scored[i]), HISTOGRAM_SIZE - 1)
        if bucket < cutoff_bucket:
            top[filled_count] = scored[i]
            filled_count += 1
        elif bucket == cutoff_bucket:
            end = insert_sorted(top, above_cutoff_count, end, len(top), scored[i], ids)
