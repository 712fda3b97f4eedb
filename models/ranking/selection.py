"""Top-k selection. Constraints are checked only for candidates that score high enough to enter."""

import numpy as np

from models.catalog.eligibility import is_recommendable
from models.kernels.arrays import Int32Array, Int64Array, StructuredArray
from models.kernels.jit import jit_inline, jit_without_refcounts, to_unsigned
from models.kernels.string_array import StringArray
from models.kernels.top_k import insert_sorted
from models.query import CandidateBatch
from models.rules.constraints import ItemConstraints


@jit_without_refcounts
def select_candidates(
    rows: Int64Array,
    slots: Int64Array,
    batch: CandidateBatch,
    constraints: ItemConstraints,
    ids: StringArray,
    item_marks: Int32Array,
    selected: StructuredArray,
    lengths: Int64Array,
) -> None:
    """Append the best allowed candidates of each of `rows` to `selected`, at its slot."""
    capacity = selected.shape[1]
    for index, row in enumerate(rows):
        best, start = selected[slots[index]], lengths[slots[index]]
        mark_exclusions(constraints, row, best[:start], item_marks, 1)
        end, min_score = start, np.float32(0)
        candidates = batch.values[batch.starts[index] : batch.ends[index]]
        for position in range(len(candidates)):
            if candidates[position]["score"] < min_score:
                continue
            item = candidates[position]["item"]
            if item_marks[item] > 0 or not is_recommendable(constraints.eligibility, item):
                continue
            if not constraints.has_subset or contains_item(constraints.subset, item):
                end = insert_sorted(best, start, end, capacity, candidates[position], ids)
                min_score = best[capacity - 1]["score"]
        mark_exclusions(constraints, row, best[:start], item_marks, -1)
        # Fallback scores are from 0 to 1. Scaling by the previous score keeps the list descending.
        if start:
            for position in range(start, end):
                best[position]["score"] *= best[start - 1]["score"]
        lengths[slots[index]] = end


@jit_inline
def mark_exclusions(
    constraints: ItemConstraints, row: int, selected: StructuredArray, marks: Int32Array, mark: int
) -> None:
    for position in range(constraints.row_offsets[row], constraints.row_offsets[row + 1]):
        marks[to_unsigned(constraints.row_exclusions[to_unsigned(position)])] = mark
    for position in range(len(selected)):
        marks[selected[position]["item"]] = mark
    for item in constraints.shared_exclusions:
        marks[item] = mark


@jit_without_refcounts
def contains_item(sorted_items: Int32Array, item: int) -> bool:
    position = np.searchsorted(sorted_items, item)
    return bool(position < len(sorted_items) and sorted_items[position] == item)
