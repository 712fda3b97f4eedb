"""Top-k selection with expressions: gather the passing candidates, then merge them by factor."""

from typing import NamedTuple

import numpy as np

from models.catalog.eligibility import is_recommendable
from models.kernels.arrays import BoolArray, Float64Array, Int32Array, Int64Array, StructuredArray
from models.kernels.jit import jit, jit_without_refcounts
from models.kernels.string_array import StringArray
from models.kernels.top_k import insert_sorted
from models.query import CandidateBatch
from models.ranking.selection import contains_item, mark_exclusions
from models.rules.boost import MIN_SCORE
from models.rules.constraints import ItemConstraints

BOOSTED_DTYPE = np.dtype(
    [("item", "i4"), ("score", "f8"), ("explanation_item", "i4"), ("source", "i4")], align=True
)
"""The score is a float64, because it must order items whose factor is `MIN_FACTOR`."""


class GatheredCandidates(NamedTuple):
    """List `i` has the candidates at `positions[offsets[i] : offsets[i + 1]]` of a batch."""

    offsets: Int64Array
    positions: Int64Array
    items: Int32Array
    min_scores: Float64Array
    """By list, the lowest score before any filter, or 1 if it has no candidates."""


@jit
def gather_candidates(
    batch: CandidateBatch, passing_mask: BoolArray
) -> tuple[Int64Array, Int64Array, Int32Array, Float64Array]:
    """Return the `GatheredCandidates` that pass. An empty `passing_mask` passes all."""
    starts, ends, values = batch
    capacity, count = (ends - starts).sum(), 0
    positions, items = np.empty(capacity, np.int64), np.empty(capacity, np.int32)
    offsets, min_scores = np.zeros(len(starts) + 1, np.int64), np.ones(len(starts))
    for index in range(len(starts)):
        min_score = np.float32(np.inf)
        # Branchless, so that the cache misses on `passing_mask` overlap.
        for position in range(starts[index], ends[index]):
            item, min_score = values[position]["item"], min(min_score, values[position]["score"])
            positions[count], items[count] = position, item
            count += passing_mask[item] if len(passing_mask) else True
        offsets[index + 1] = count
        if min_score < np.inf:
            min_scores[index] = np.maximum(min_score, MIN_SCORE)
    return offsets, positions[:count], items[:count], min_scores


@jit_without_refcounts
def merge_candidates(
    rows: Int64Array,
    slots: Int64Array,
    values: StructuredArray,
    offsets: Int64Array,
    positions: Int64Array,
    factors: Float64Array,
    constraints: ItemConstraints,
    scales: Float64Array,
    can_displace: bool,
    ids: StringArray,
    item_marks: Int32Array,
    selected: StructuredArray,
    lengths: Int64Array,
) -> None:
    """Insert each list's allowed candidates into `selected[slot]`, times its scale and `factors`.

    A factor of 0 omits the candidate. Unless `can_displace`, all follow the items already
    selected. The last column of `selected` is working memory.
    """
    capacity = selected.shape[1] - 1
    for index, slot in enumerate(slots):
        best, end = selected[slot], lengths[slot]
        start, new = 0 if can_displace else end, best[capacity]
        mark_exclusions(constraints, rows[index], best[:end], item_marks, 1)
        for position in range(offsets[index], offsets[index + 1]):
            candidate = values[positions[position]]
            score = max(np.float64(candidate["score"]), MIN_SCORE) * factors[position]
            score *= scales[slot]
            if not factors[position] or (end == capacity and score < best[end - 1]["score"]):
                continue
            item = candidate["item"]
            if item_marks[item] > 0 or not is_recommendable(constraints.eligibility, item):
                continue
            if constraints.has_subset and not contains_item(constraints.subset, item):
                continue
            new["item"], new["score"], new["source"] = item, score, candidate["source"]
            new["explanation_item"] = candidate["explanation_item"]
            last_item = best[end - 1]["item"] if end == capacity else -1
            end = insert_sorted(best, start, end, capacity, new, ids)
            # A displaced item cannot return: no later generator scores it higher.
            if last_item >= 0 and best[end - 1]["item"] != last_item:
                item_marks[last_item] = -1
        mark_exclusions(constraints, rows[index], best[:end], item_marks, -1)
        lengths[slot] = end
